// Package memory is a message broker that lives in the process, for tests,
// examples and programs that need no server.
//
// It behaves as package rabbit does, with delays, prefetch, competing consumers
// and redelivery, but its messages end with the process. Nodes that are to talk
// to each other share one Broker.
package memory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/brokerlimit"
)

var errClosed = errors.New("memory broker: connection closed")

// Broker is an in-process [driver.Broker].
type Broker struct {
	mu     sync.Mutex
	queues map[string]*queue // by prefixed name
}

// New returns an empty Broker.
func New() *Broker {
	return &Broker{queues: map[string]*queue{}}
}

// Connect implements [driver.Broker].
func (b *Broker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &conn{broker: b, prefix: client.Prefix, private: map[string]bool{}}, nil
}

// find returns the named queue, or nil if it is missing and not to be created.
func (b *Broker) find(name string, kind driver.QueueKind, create bool) (*queue, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.queues[name]
	if q == nil && create {
		q = newQueue(kind)
		b.queues[name] = q
	}
	if q != nil && q.kind != kind {
		return nil, fmt.Errorf("%w: queue %s exists as another kind", driver.ErrRefused, name)
	}
	return q, nil
}

func (b *Broker) remove(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.queues, name)
}

type conn struct {
	broker *Broker
	prefix string

	mu        sync.RWMutex
	closed    bool
	consumers []*consumer
	private   map[string]bool // prefixed names of the queues to remove on Close
}

func (c *conn) Declare(_ context.Context, queues []driver.Queue, _ []time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range queues {
		if err := brokerlimit.CheckQueue(c.prefix, q); err != nil {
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
	found, err := c.broker.find(c.prefix+q.Name, q.Kind, true)
	if err == nil && q.Kind == driver.Private {
		c.private[c.prefix+q.Name] = true
	}
	return found, err
}

func (c *conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	done(c.publish(ctx, m))
}

func (c *conn) publish(ctx context.Context, m driver.Message) error {
	if err := errors.Join(ctx.Err(), c.Health(), brokerlimit.CheckMessage(c.prefix, &m)); err != nil {
		return err
	}
	q, err := c.broker.find(c.prefix+m.To.Name, m.To.Kind, m.To.Kind == driver.Durable)
	if q == nil {
		return err
	}
	e := &entry{message: m}
	e.message.Delay, e.message.Headers = 0, maps.Clone(m.Headers)
	brokerlimit.TrimHeaders(e.message.Headers)
	if m.Delay > 0 {
		time.AfterFunc(m.Delay, func() { q.add(e) })
	} else {
		q.add(e)
	}
	return nil
}

func (c *conn) Consume(_ context.Context, q driver.Queue, prefetch int, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if err := brokerlimit.CheckConsumer(c.prefix, q, prefetch); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	source, err := c.declare(q)
	if err != nil {
		return nil, err
	}
	started := startConsumer(source, prefetch, deliveries)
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
	c.closed, c.consumers, c.private = true, nil, nil
	return nil
}
