package rabbit

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// copyRetry is the pause after the copy of a transient message could not be sent.
const copyRetry = 100 * time.Millisecond

// giveBack returns a message that was not begun. The broker counts every requeue,
// so where the count would do harm, a copy is published in its place.
func (k *consumer) giveBack(sub *subscription, tag uint64, m driver.Message, returns int, expiration string) {
	transient := m.To.Kind == driver.Transient && returns == 0
	reset := m.To.Kind == driver.Durable && returns > 0 && k.source.ResetReturns
	switch {
	case sub.lost(): // the broker has it already
	case transient || reset:
		if millis, err := strconv.ParseInt(expiration, 10, 64); err == nil {
			m.TimeToLive = time.Duration(millis) * time.Millisecond
		}
		k.conn.receiver.givingBack.add(1)
		k.replace(sub, tag, m)
	default:
		sub.requeue(tag)
	}
}

// replace acknowledges a message once its copy has been published.
func (k *consumer) replace(sub *subscription, tag uint64, m driver.Message) {
	c := k.conn
	c.Publish(c.life, m, func(err error) {
		switch {
		case err == nil:
			sub.ack(tag)
		case m.To.Kind != driver.Transient:
			sub.requeue(tag)
		case !sub.lost() && c.life.Err() == nil:
			time.AfterFunc(copyRetry, func() { k.replace(sub, tag, m) })
			return
		}
		c.receiver.givingBack.add(-1)
	})
}

// A counter is like a WaitGroup that may be added to at any time.
type counter struct {
	mu   sync.Mutex
	n    int
	zero chan struct{} // non-nil while n is positive
}

func (c *counter) add(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n == 0 {
		c.zero = make(chan struct{})
	}
	if c.n += delta; c.n == 0 {
		close(c.zero)
		c.zero = nil
	}
}

func (c *counter) wait(ctx context.Context) {
	c.mu.Lock()
	zero := c.zero
	c.mu.Unlock()
	if zero != nil {
		select {
		case <-zero:
		case <-ctx.Done():
		}
	}
}
