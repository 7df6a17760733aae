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
	expires time.Time // or zero
}

type queue struct {
	id driver.Queue
	// wake holds a token whenever ready may have an entry that nobody is taking.
	wake chan struct{}

	mu     sync.Mutex
	ready  []*entry
	serial uint64
	usage  usage
}

func newQueue(id driver.Queue) *queue {
	return &queue{id: id, wake: make(chan struct{}, 1)}
}

// accept adds a copy of m, after its delay.
func (q *queue) accept(m *driver.Message) {
	e := &entry{message: driver.Message{To: q.id, ID: m.ID, Headers: maps.Clone(m.Headers), Body: m.Body}}
	limits.TrimHeaders(&e.message)
	if ttl := m.MaxWait(); ttl > 0 {
		e.expires = time.Now().Add(ttl)
	}
	if m.Delay > 0 {
		time.AfterFunc(m.Delay, func() { q.add(e) })
	} else {
		q.add(e)
	}
}

func (q *queue) add(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropExpired()
	q.serial++
	e.serial = q.serial
	q.ready = append(q.ready, e)
	q.signal()
}

// putBack returns entries to their places, ahead of those never delivered.
func (q *queue) putBack(entries ...*entry) {
	if len(entries) == 0 {
		return
	}
	bySerial := func(a, b *entry) int { return cmp.Compare(a.serial, b.serial) }
	q.mu.Lock()
	defer q.mu.Unlock()
	earlier, _ := slices.BinarySearchFunc(q.ready, slices.MaxFunc(entries, bySerial), bySerial)
	q.ready = slices.Insert(q.ready, 0, entries...)
	slices.SortFunc(q.ready[:len(entries)+earlier], bySerial)
	q.signal()
}

// take returns the first entry, or nil.
func (q *queue) take() *entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropExpired()
	if len(q.ready) == 0 {
		return nil
	}
	defer q.signal()
	return q.pop()
}

func (q *queue) pop() *entry {
	e := q.ready[0]
	q.ready[0] = nil
	q.ready = q.ready[1:]
	return e
}

// dropExpired looks only at the head, as RabbitMQ does.
func (q *queue) dropExpired() {
	for len(q.ready) > 0 && !q.ready[0].expires.IsZero() && time.Until(q.ready[0].expires) < 0 {
		q.pop()
	}
}

func (q *queue) signal() {
	if len(q.ready) > 0 {
		notify(q.wake)
	}
}

// notify leaves a token in a channel with a buffer of one.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

type consumer struct {
	queue        *queue
	resetReturns bool
	// changed gets a token when the window may have more room, or less.
	changed  chan struct{}
	stop     chan struct{}
	stopped  chan struct{}
	once     sync.Once
	gaveBack atomic.Bool
	counted  bool // among the consumers of the queue

	mu sync.Mutex
	// window counts the calls of SetPrefetch, and held the unacknowledged deliveries
	// since the latest.
	window, prefetch, held int
	unacked                map[*entry]int // with the window of each
}

// startConsumer stands by until acquire returns nil; see [locks.acquire].
func startConsumer(q *queue, source driver.Source, acquire func() <-chan struct{}, deliveries chan<- driver.Delivery) *consumer {
	c := &consumer{
		queue:        q,
		resetReturns: source.ResetReturns,
		changed:      make(chan struct{}, 1),
		stop:         make(chan struct{}),
		stopped:      make(chan struct{}),
		unacked:      map[*entry]int{},
	}
	var freed <-chan struct{} = c.changed
	if !source.Paused {
		c.prefetch, freed = source.Prefetch, acquire()
	}
	go func() {
		defer close(c.stopped)
		for freed != nil {
			select {
			case <-freed:
			case <-c.stop:
				return
			}
			if freed = c.changed; c.hasRoom() {
				freed = acquire()
			}
		}
		c.run(deliveries)
	}()
	return c
}

func (c *consumer) run(deliveries chan<- driver.Delivery) {
	defer c.count(false)
	lost := c.gaveBack.Load
	for e := c.next(); e != nil; e = c.next() {
		d := driver.Delivery{Message: e.message, Returns: e.returns, Arrived: time.Now(), Ack: func() { c.release(e) }, Lost: lost}
		d.Headers = maps.Clone(d.Headers)
		d.GiveBack = func() {
			if !c.release(e) {
				return
			}
			switch {
			case e.message.To.Kind == driver.Transient:
			case e.returns > 0 && c.resetReturns:
				e.returns = 0
			default:
				e.returns++
			}
			c.queue.putBack(e)
		}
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
	for {
		c.count(c.open())
		var ready <-chan struct{}
		if c.hasRoom() {
			ready = c.queue.wake
		}
		select {
		case <-ready:
			if e := c.take(); e != nil {
				return e
			}
		case <-c.changed:
		case <-c.stop:
			return nil
		}
	}
}

// count keeps the queue's number of consumers, which leaves out those that are paused.
func (c *consumer) count(open bool) {
	switch {
	case open && !c.counted:
		c.queue.use(1, 0)
	case !open && c.counted:
		c.queue.use(-1, 0)
	}
	c.counted = open
}

func (c *consumer) open() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prefetch > 0
}

func (c *consumer) hasRoom() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held < c.prefetch
}

func (c *consumer) take() *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held >= c.prefetch {
		notify(c.queue.wake) // for another consumer
		return nil
	}
	e := c.queue.take()
	if e != nil {
		c.unacked[e] = c.window
		c.held++
		c.queue.use(0, 1)
	}
	return e
}

func (c *consumer) release(e *entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	window, held := c.unacked[e]
	if !held {
		return false
	}
	delete(c.unacked, e)
	c.queue.use(0, -1)
	if window == c.window {
		c.held--
		notify(c.changed)
	}
	return true
}

func (c *consumer) SetPrefetch(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window, c.prefetch, c.held = c.window+1, n, 0
	notify(c.changed)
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
	c.queue.use(0, -len(held))
	c.queue.putBack(held...)
}
