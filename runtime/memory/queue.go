package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

type entry struct {
	message driver.Message // whose headers are shared with other queues
	serial  int            // keeps returned messages in their order
	returns int
	expires time.Time // or zero
}

// copy returns the message with headers of its own. It needs no lock.
func (e *entry) copy() driver.Message {
	m := e.message
	m.Headers = maps.Clone(m.Headers)
	return m
}

type queue struct {
	id driver.Queue
	// changed wakes the consumers whenever one of them may have something to do.
	changed *sync.Cond
	ready   []*entry
	added   int // counts all entries ever
	unacked int
	// consumers are those that are neither paused nor standing by, and any reader.
	consumers map[any]bool
}

func newQueue(id driver.Queue, mu *sync.Mutex) *queue {
	return &queue{id: id, changed: sync.NewCond(mu), consumers: map[any]bool{}}
}

func (q *queue) add(m driver.Message) {
	q.dropExpired()
	q.added++
	e := &entry{message: driver.Message{To: q.id, ID: m.ID, Headers: m.Headers, Body: m.Body}, serial: q.added}
	if ttl := m.MaxWait(); ttl > 0 {
		e.expires = time.Now().Add(ttl)
	}
	q.ready = append(q.ready, e)
	q.changed.Broadcast()
}

// take returns the first entry, which now counts as unacknowledged, or nil.
func (q *queue) take() *entry {
	if q.dropExpired(); len(q.ready) == 0 {
		return nil
	}
	e := q.ready[0]
	q.ready[0], q.ready = nil, q.ready[1:]
	q.unacked++
	return e
}

// putBack returns entries that were taken to their places, ahead of those never delivered.
func (q *queue) putBack(entries ...*entry) {
	if len(entries) == 0 {
		return
	}
	bySerial := func(a, b *entry) int { return cmp.Compare(a.serial, b.serial) }
	earlier, _ := slices.BinarySearchFunc(q.ready, slices.MaxFunc(entries, bySerial), bySerial)
	q.ready = slices.Insert(q.ready, 0, entries...)
	slices.SortFunc(q.ready[:len(entries)+earlier], bySerial)
	q.unacked -= len(entries)
	q.changed.Broadcast()
}

// dropExpired looks only at the head, as RabbitMQ does.
func (q *queue) dropExpired() {
	for len(q.ready) > 0 && !q.ready[0].expires.IsZero() && time.Until(q.ready[0].expires) < 0 {
		q.ready[0], q.ready = nil, q.ready[1:]
	}
}

type consumer struct {
	conn    *conn
	queue   *queue
	source  driver.Source
	stop    context.CancelFunc
	running sync.WaitGroup
	lost    atomic.Bool

	// window counts the calls of SetPrefetch, and held the unacknowledged deliveries
	// since the latest.
	window, prefetch, held int
	unacked                map[*entry]int // with the window of each
}

func (c *conn) Consume(_ context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if err := limits.CheckSource(c.prefix, source); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	q, err := c.declare(source.Queue)
	if err != nil {
		return nil, err
	}
	if source.Topic != "" {
		subscribe(c.topics, c.prefix+source.Topic, q)
	}
	if source.Plain {
		subscribe(c.inputs, c.prefix+cmp.Or(source.Topic, source.Queue.Name), q)
	}
	ctx, stop := context.WithCancel(context.Background())
	k := &consumer{conn: c, queue: q, source: source, stop: stop, unacked: map[*entry]int{}}
	if !source.Paused {
		k.prefetch = source.Prefetch
	}
	k.receiving() // so that a lock goes to the first who asks
	k.running.Go(func() { k.run(ctx, deliveries) })
	c.consumers = append(c.consumers, k)
	return k, nil
}

// receiving reports whether the consumer is neither paused nor standing by, and tells
// its queue. It takes the lock if that is free.
func (k *consumer) receiving() bool {
	c, receiving := k.conn, k.prefetch > 0
	if receiving && k.source.Lock != "" {
		lock := c.prefix + k.source.Lock
		c.locks[lock] = cmp.Or(c.locks[lock], c)
		receiving = c.locks[lock] == c
	}
	if receiving {
		k.queue.consumers[k] = true
	} else {
		delete(k.queue.consumers, k)
	}
	return receiving
}

// run and the two methods below it are called without the broker's lock.
func (k *consumer) run(ctx context.Context, deliveries chan<- driver.Delivery) {
	lost := k.lost.Load
	for e := k.next(ctx); e != nil; e = k.next(ctx) {
		d := driver.Delivery{Message: e.copy(), Returns: e.returns, Arrived: time.Now(), Lost: lost}
		d.Ack = func() { k.settle(e, func() { k.queue.unacked-- }) }
		d.GiveBack = func() { k.settle(e, func() { k.giveBack(e) }) }
		select {
		case deliveries <- d:
		case <-ctx.Done():
			k.settle(e, func() { k.queue.putBack(e) })
		}
	}
}

// next waits for room in the window and for an entry. It returns nil once ctx has ended.
func (k *consumer) next(ctx context.Context) *entry {
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	for ; ctx.Err() == nil; k.queue.changed.Wait() {
		if !k.receiving() || k.held >= k.prefetch {
			continue
		}
		if e := k.queue.take(); e != nil {
			k.unacked[e] = k.window
			k.held++
			return e
		}
	}
	delete(k.queue.consumers, k)
	return nil
}

// settle frees the entry's room in the window and calls then, unless the entry is lost.
func (k *consumer) settle(e *entry, then func()) {
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	window, held := k.unacked[e]
	if !held {
		return
	}
	delete(k.unacked, e)
	if window == k.window {
		if k.held--; k.held == k.prefetch-1 { // it was full
			k.queue.changed.Broadcast()
		}
	}
	then()
}

func (k *consumer) giveBack(e *entry) {
	switch {
	case e.message.To.Kind == driver.Transient:
	case e.returns > 0 && k.source.ResetReturns:
		e.returns = 0
	default:
		e.returns++
	}
	k.queue.putBack(e)
}

// giveBackAll returns to the queue what a cancelled consumer still holds.
func (k *consumer) giveBackAll() {
	k.lost.Store(true)
	for e := range k.unacked {
		e.returns++
	}
	k.queue.putBack(slices.Collect(maps.Keys(k.unacked))...)
	clear(k.unacked)
}

func (k *consumer) SetPrefetch(n int) {
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	k.window, k.prefetch, k.held = k.window+1, n, 0
	k.queue.changed.Broadcast()
}

func (k *consumer) Cancel() {
	k.stop()
	k.SetPrefetch(0) // which wakes it
	k.running.Wait()
}
