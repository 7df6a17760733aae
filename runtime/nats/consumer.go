package nats

import (
	"context"
	"errors"
	"sync"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A consumer joins the feeds of a source into its deliveries.
type consumer struct {
	conn   *conn
	source driver.Source
	feeds  []*feed
	calls  *natsio.Subscription // nil unless it takes clients' requests
	life   context.Context
	cancel context.CancelFunc
	out    *handoff

	mu       sync.Mutex
	prefetch int
	// pulling is false while the prefetch is 0, or the lock is another's.
	pulling bool
	// missed says that the private queue has been lost, and its source not yet told.
	missed bool
}

func (c *consumer) SetPrefetch(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prefetch = min(n, c.conn.limits.Prefetch)
	c.applyLocked(true)
}

// apply starts or stops the feeds, if the lock has changed hands.
func (c *consumer) apply() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.applyLocked(false)
}

func (c *consumer) applyLocked(newWindow bool) {
	size := c.prefetch
	if c.life.Err() != nil || c.source.Lock != "" && !c.conn.locks.holds(c.source.Lock) {
		size = 0
	}
	if newWindow || c.pulling != (size > 0) {
		c.pulling = size > 0
		for _, f := range c.feeds {
			f.resize(size)
		}
	}
}

func (c *consumer) state() (wanted, pulling bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prefetch > 0, c.pulling
}

func (c *consumer) Cancel() {
	c.cancel()
	c.SetPrefetch(0)
	c.conn.forget(c)
	if c.calls != nil {
		c.conn.writer.do(func() { _ = c.calls.Drain() })
	}
	c.out.close()
}

// receive turns a message into a delivery, unless it is not yet due or has expired.
func (c *consumer) receive(f *feed, msg *natsio.Msg, release func(acked bool) string) {
	now, leases := time.Now(), &c.conn.leases
	meta, err := msg.Metadata()
	if err != nil { // It is not from JetStream.
		release(false)
		return
	}
	l := &lease{address: msg.Reply, seq: meta.Sequence.Stream, renewed: now, release: release}
	leases.add(l)
	d := driver.Delivery{Returns: int(meta.NumDelivered) - 1, Arrived: now, Lost: l.lost.Load, Ack: func() { leases.end(l, ack) }}
	if _, plain := c.conn.names.plainAddress(msg.Subject); !plain {
		if expires := timeIn(msg.Header, headerExpires); !expires.IsZero() && now.After(expires) {
			d.Ack()
			return
		}
		if due := timeIn(msg.Header, headerDue); now.Before(due) {
			leases.end(l, nakUntil(due))
			return
		} else if !due.IsZero() {
			d.Returns = max(d.Returns-1, 0) // It has most likely been refused once for being early.
		}
	}
	d.Message = c.conn.names.decode(c.conn.limits, c.source.Queue, msg.Subject, msg.Header, msg.Data)
	d.GiveBack = func() { c.giveBack(f, l, msg, d.Returns) }
	c.out.add(d)
}

func (c *consumer) giveBack(f *feed, l *lease, msg *natsio.Msg, returns int) {
	conn := c.conn
	switch _, pulling := c.state(); {
	case l.lost.Load():
	case c.source.Queue.Kind == driver.Transient || c.source.ResetReturns && returns > 0:
		// The server counts every return, so a copy takes the message's place.
		conn.copying.Add(1)
		conn.Publish(context.Background(), conn.names.decode(conn.limits, c.source.Queue, msg.Subject, msg.Header, msg.Data), func(err error) {
			if err == nil {
				conn.leases.end(l, ack)
			} else {
				conn.leases.end(l, nak)
			}
			conn.copying.Add(-1)
		})
	case c.source.Lock != "" && !pulling && conn.locks.holds(c.source.Lock):
		conn.leases.park(l, f)
	default:
		conn.leases.end(l, nak)
	}
}

var errGone = errors.New("the server has lost the private queue")

// redeclare restores a tap that the server has lost, and tells a private queue's owner of that.
func (c *consumer) redeclare(t tap) error {
	if c.source.Gone != nil {
		info, err := c.conn.consumerInfo(c.life, c.conn.names.streamOf(t.on).Name, t.config.Durable)
		if info == nil && err == nil {
			c.Cancel()
			close(c.source.Gone)
			return errGone
		}
		return err
	}
	missing, err := c.conn.declareTap(c.life, t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.missed = c.missed || missing; c.missed && err == nil {
		c.missed = false
		c.conn.logger.Warn("nats had lost the consumer of a queue, which is now restored", "queue", c.source.Queue.Name)
		select {
		case c.source.Gap <- struct{}{}:
		default:
		}
	}
	return err
}
