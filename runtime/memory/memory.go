// Package memory is a message broker that lives in the process, for tests,
// examples and programs that need no server.
//
// It behaves as package rabbit does, with delays, topics, locks, prefetch,
// competing consumers and redelivery, but its messages end with the process.
// Nodes that are to talk to each other share one Broker.
package memory

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

var errClosed = errors.New("memory broker: connection closed")

// limits are those of package rabbit, so that what passes a test passes in production.
var limits = driver.Limits{BodySize: 512 << 20, HeaderSize: 64 << 10, NameSize: 255, Prefetch: 65535}

// Broker is an in-process [driver.Broker].
type Broker struct {
	mu     sync.Mutex
	queues map[string]*queue // by prefixed name, like topics
	topics map[string]map[*queue]bool
	locks  locks
	// delayed counts the messages that wait out a delay, by prefix.
	delayed map[string]int

	markers sync.Map // by prefixed name
}

// New returns an empty Broker.
func New() *Broker {
	return &Broker{
		queues: map[string]*queue{}, topics: map[string]map[*queue]bool{}, locks: locks{held: map[string]*hold{}},
		delayed: map[string]int{},
	}
}

// Connect implements [driver.Broker].
func (b *Broker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &conn{broker: b, prefix: client.Prefix, private: map[string]bool{}}, nil
}

// find returns the named queue, or nil if it is missing and not to be created.
func (b *Broker) find(prefix string, id driver.Queue, create bool) (*queue, error) {
	name := prefix + id.Name
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.queues[name]
	if q == nil && create {
		q = newQueue(id)
		b.queues[name] = q
	}
	if q != nil && q.id.Kind != id.Kind {
		return nil, fmt.Errorf("%w: queue %s exists as another kind", driver.ErrRefused, name)
	}
	return q, nil
}

func (b *Broker) remove(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, subscribers := range b.topics {
		delete(subscribers, b.queues[name])
	}
	delete(b.queues, name)
}

func (b *Broker) subscribe(topic string, q *queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.topics[topic] == nil {
		b.topics[topic] = map[*queue]bool{}
	}
	b.topics[topic][q] = true
}

// broadcast holds the lock throughout, so that all subscribers see one order.
func (b *Broker) broadcast(topic string, m *driver.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for q := range b.topics[topic] {
		q.accept(m)
	}
}

type conn struct {
	broker *Broker
	prefix string

	mu        sync.RWMutex
	closed    bool
	consumers []*consumer
	private   map[string]bool // prefixed names of the queues to remove on Close
}

func (*conn) Limits() driver.Limits { return limits }

func (*conn) Capabilities() driver.Capabilities {
	return driver.Capabilities{Delays: true, Locks: true}
}

func (c *conn) Declare(_ context.Context, queues []driver.Queue, _ []time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range queues {
		if err := limits.CheckQueue(c.prefix, q); err != nil {
			return err
		}
		if _, err := c.declare(q); err != nil {
			return err
		}
	}
	return nil
}

// declare needs c.mu.
func (c *conn) declare(q driver.Queue) (*queue, error) {
	if c.closed {
		return nil, errClosed
	}
	found, err := c.broker.find(c.prefix, q, true)
	if err == nil && q.Kind == driver.Private {
		c.private[c.prefix+q.Name] = true
	}
	return found, err
}

func (c *conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	done(c.publish(ctx, m))
}

func (c *conn) publish(ctx context.Context, m driver.Message) error {
	if err := errors.Join(ctx.Err(), c.Health(), limits.CheckMessage(c.prefix, &m)); err != nil {
		return err
	}
	if m.To.Kind == driver.Topic {
		c.broker.broadcast(c.prefix+m.To.Name, &m)
		return nil
	}
	q, err := c.broker.find(c.prefix, m.To, m.To.Kind.Shared())
	if q != nil {
		q.accept(&m)
		c.broker.countDelayed(c.prefix, m.Delay)
	}
	return err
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
		c.broker.subscribe(c.prefix+source.Topic, q)
	}
	acquire := func() <-chan struct{} {
		if source.Lock == "" {
			return nil
		}
		return c.broker.locks.acquire(c.prefix+source.Lock, c)
	}
	started := startConsumer(q, source, acquire, deliveries)
	c.consumers = append(c.consumers, started)
	return started, nil
}

func (c *conn) Health() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.closed {
		return errClosed
	}
	return nil
}

func (c *conn) Close(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// All stop first, or one would be handed what another gives back.
	for _, each := range c.consumers {
		each.Cancel()
	}
	for _, each := range c.consumers {
		each.giveBack()
	}
	for name := range c.private {
		c.broker.remove(name)
	}
	c.broker.locks.release(c)
	c.closed, c.consumers, c.private = true, nil, nil
	return nil
}
