package nats

import (
	"context"
	"slices"
	"sync"
	"time"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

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

func (c *consumer) applyLocked(newWindow bool) {
	size, lock := c.prefetch, c.source.Lock
	holds := lock != "" && c.conn.locks.holds(lock)
	if c.life.Err() != nil || lock != "" && !holds {
		size = 0
	}
	c.eachFeed(func(f *feed) {
		if f.keepParked = holds && !c.conn.isClosing(); lock != "" && !holds {
			f.dropAll() // They are the next holder's.
		}
		if newWindow || c.pulling != (size > 0) {
			f.window.resize(size)
		}
	})
	c.pulling = size > 0
}

func (c *consumer) eachFeed(change func(*feed)) {
	for _, f := range c.feeds {
		f.change(func() { change(f) })
	}
}

// maintain is called at each tick. It reports whether a cancelled consumer has nothing more to look after.
func (c *consumer) maintain() (done bool) {
	c.mu.Lock()
	c.applyLocked(false) // The lock may have changed hands.
	c.mu.Unlock()
	c.eachFeed((*feed).maintain)
	return c.life.Err() != nil && !slices.ContainsFunc(c.feeds, func(f *feed) bool { return !f.idle() })
}

func (c *consumer) state() (wanted, pulling bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prefetch > 0, c.pulling
}

func (c *consumer) Cancel() {
	c.cancel()
	c.SetPrefetch(0)
	if c.calls != nil {
		go func() { _ = c.calls.Drain() }()
	}
	c.out.close()
}

// receive turns a message into a delivery, unless it has a delay or has expired.
func (c *consumer) receive(f *feed, l *lease) {
	now, header := time.Now(), l.msg.Header
	if _, plain := c.conn.names.plainAddress(l.msg.Subject); plain {
		header = nil // These are not a client's to set.
	}
	switch due, expires := timeIn(header, headerDue), timeIn(header, headerExpires); {
	case !expires.IsZero() && now.After(expires):
		f.end(l, ack)
	case now.Before(due):
		f.end(l, nakUntil(due))
	case !due.IsZero():
		c.requeue(f, l, func() {})
	default:
		c.out.add(driver.Delivery{
			Message: c.decode(l), Returns: l.returns, Arrived: now,
			Ack: func() { f.end(l, ack) }, GiveBack: func() { f.park(l) }, Lost: func() bool { return f.lost(l) },
		}, &l.begun)
	}
}

func (c *consumer) decode(l *lease) driver.Message {
	return c.conn.names.decode(c.conn.limits, c.source.Queue, l.msg.Subject, l.msg.Header, l.msg.Data)
}

// requeue has a copy take a message's place, since the server counts every return.
func (c *consumer) requeue(f *feed, l *lease, done func()) {
	c.conn.Publish(context.Background(), c.decode(l), func(err error) {
		if err == nil {
			f.end(l, ack)
		} else {
			f.end(l, nakUntil(time.Now().Add(tick)))
		}
		done()
	})
}

// giveBack returns once the server has the messages. It takes requests for more on another
// goroutine than these answers, so one that is made sooner could overtake them.
func (c *consumer) giveBack(f *feed, parked []*lease) {
	var copies sync.WaitGroup
	defer copies.Wait()
	var returned []string
	for _, l := range parked {
		switch transient := c.source.Queue.Kind == driver.Transient; {
		case f.lost(l):
			f.end(l, "")
		case !l.begun.Load() && (transient && l.returns == 0 || !transient && c.source.ResetReturns && l.returns > 0):
			copies.Add(1)
			c.requeue(f, l, copies.Done)
		case f.end(l, ""):
			returned = append(returned, l.msg.Reply)
		}
	}
	for i, address := range returned {
		if i < len(returned)-1 {
			_ = c.conn.nc.Publish(address, []byte(nak))
		} else {
			_, _ = c.conn.nc.Request(address, []byte(nak), answerTime) // Their leases run out otherwise.
		}
	}
}

// redeclare restores a tap that the server has lost, and tells a private queue's owner of that. It
// returns what the server had.
func (c *consumer) redeclare(t tap) (*jetstream.ConsumerInfo, error) {
	if c.source.Gone != nil || c.life.Err() != nil {
		info, err := c.conn.consumerInfo(c.conn.life, c.conn.names.streamOf(t.on).Name, t.config.Durable)
		if info == nil && err == nil && c.life.Err() == nil {
			c.Cancel()
			close(c.source.Gone)
		}
		return info, err
	}
	info, missing, err := c.conn.declareTap(c.life, t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.missed = c.missed || missing; c.missed && err == nil {
		c.missed = false
		if c.source.Queue.Kind != driver.Transient { // Those go with every restart.
			c.conn.logger.Warn("nats had lost the consumer of a queue, which is now restored", "queue", c.source.Queue.Name)
		}
		select {
		case c.source.Gap <- struct{}{}:
		default:
		}
	}
	return info, err
}
