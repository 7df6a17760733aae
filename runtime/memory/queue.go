package memory

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

type entry struct {
	message driver.Message
	serial  uint64 // keeps returned messages in their order
	returns int
}

type queue struct {
	kind driver.QueueKind
	// wake holds a token whenever ready may have an entry that nobody is taking.
	wake chan struct{}

	mu     sync.Mutex
	ready  []*entry
	serial uint64
}

func newQueue(kind driver.QueueKind) *queue {
	return &queue{kind: kind, wake: make(chan struct{}, 1)}
}

func (q *queue) add(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serial++
	e.serial = q.serial
	q.ready = append(q.ready, e)
	q.signal()
}

// putBack places entries ahead of those that were never delivered.
func (q *queue) putBack(entries ...*entry) {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.serial, b.serial) })
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ready = slices.Insert(q.ready, 0, entries...)
	q.signal()
}

// take returns the first entry, or nil.
func (q *queue) take() *entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready) == 0 {
		return nil
	}
	e := q.ready[0]
	q.ready[0] = nil
	q.ready = q.ready[1:]
	q.signal()
	return e
}

func (q *queue) signal() {
	if len(q.ready) > 0 {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

type consumer struct {
	queue    *queue
	window   chan struct{} // a token per unacknowledged delivery
	stop     chan struct{}
	stopped  chan struct{}
	once     sync.Once
	gaveBack atomic.Bool

	mu      sync.Mutex
	unacked map[*entry]struct{}
}

func startConsumer(q *queue, prefetch int, deliveries chan<- driver.Delivery) *consumer {
	c := &consumer{
		queue:   q,
		window:  make(chan struct{}, prefetch),
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
		unacked: map[*entry]struct{}{},
	}
	go c.run(deliveries)
	return c
}

func (c *consumer) run(deliveries chan<- driver.Delivery) {
	defer close(c.stopped)
	lost := c.gaveBack.Load
	for e := c.next(); e != nil; e = c.next() {
		d := driver.Delivery{Message: e.message, Returns: e.returns, Arrived: time.Now(), Ack: func() { c.release(e) }, Lost: lost}
		d.Headers = maps.Clone(d.Headers)
		c.mu.Lock()
		c.unacked[e] = struct{}{}
		c.mu.Unlock()
		select {
		case deliveries <- d:
		case <-c.stop:
			c.release(e)
			c.queue.putBack(e)
			return
		}
	}
}

// next waits for room in the window and then for an entry. It returns nil once
// the consumer is cancelled.
func (c *consumer) next() *entry {
	select {
	case c.window <- struct{}{}:
	case <-c.stop:
		return nil
	}
	for {
		select {
		case <-c.queue.wake:
			if e := c.queue.take(); e != nil {
				return e
			}
		case <-c.stop:
			return nil
		}
	}
}

func (c *consumer) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, held := c.unacked[e]; held {
		delete(c.unacked, e)
		<-c.window
	}
}

func (c *consumer) Cancel() {
	c.once.Do(func() { close(c.stop) })
	<-c.stopped
}

// giveBack returns to the queue what a cancelled consumer still holds.
func (c *consumer) giveBack() {
	c.gaveBack.Store(true)
	c.mu.Lock()
	held := slices.Collect(maps.Keys(c.unacked))
	clear(c.unacked)
	c.mu.Unlock()
	for _, e := range held {
		e.returns++
	}
	c.queue.putBack(held...)
}
