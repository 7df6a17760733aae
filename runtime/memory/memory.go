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
	"maps"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

var errClosed = errors.New("memory broker: connection closed")

// limits are those of package rabbit, so that what passes a test passes in production.
var limits = driver.Limits{BodySize: 512 << 20, HeaderSize: 64 << 10, NameSize: 255, Prefetch: 65535}

// Broker is an in-process [driver.Broker].
type Broker struct {
	// mu also guards the broker's conns, queues, consumers and admins. Exported
	// methods take it, and the others need it unless they say otherwise.
	mu sync.Mutex
	// These go by prefixed name.
	queues map[string]*queue
	topics map[string]map[*queue]bool
	// inputs are the queues that take plain messages, and clients those of [Broker.SubscribePlain].
	inputs, clients map[string]map[*queue]bool
	locks           map[string]*conn
	markers         map[string]bool
	// delayed counts the messages that wait out a delay, by prefix.
	delayed map[string]int
}

// New returns an empty Broker.
func New() *Broker {
	return &Broker{
		queues: map[string]*queue{}, topics: map[string]map[*queue]bool{}, locks: map[string]*conn{},
		inputs: map[string]map[*queue]bool{}, clients: map[string]map[*queue]bool{},
		markers: map[string]bool{}, delayed: map[string]int{},
	}
}

// Connect implements [driver.Broker].
func (b *Broker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &conn{Broker: b, prefix: client.Prefix, private: map[string]bool{}}, nil
}

func (b *Broker) remove(name string) {
	for _, routes := range []map[string]map[*queue]bool{b.topics, b.inputs, b.clients} {
		for _, subscribers := range routes {
			delete(subscribers, b.queues[name])
		}
	}
	delete(b.queues, name)
}

func subscribe(routes map[string]map[*queue]bool, name string, q *queue) {
	if routes[name] == nil {
		routes[name] = map[*queue]bool{}
	}
	routes[name][q] = true
}

type conn struct {
	*Broker
	prefix    string
	closed    error // nil until Close
	consumers []*consumer
	private   map[string]bool // prefixed names of the queues to remove on Close
}

func (*conn) Limits() driver.Limits { return limits }

func (*conn) Capabilities() driver.Capabilities {
	return driver.Capabilities{Delays: true, Locks: true, Plain: true}
}

// find returns the queue, or nil if it is missing and not to be created.
func (c *conn) find(id driver.Queue, create bool) (*queue, error) {
	name := c.prefix + id.Name
	q := c.queues[name]
	if q == nil && create {
		q = newQueue(id, &c.mu)
		c.queues[name] = q
	}
	if q != nil && q.id.Kind != id.Kind {
		return nil, fmt.Errorf("%w: queue %s exists as another kind", driver.ErrRefused, name)
	}
	return q, nil
}

func (c *conn) declare(id driver.Queue) (*queue, error) {
	if err := errors.Join(c.closed, limits.CheckQueue(c.prefix, id)); err != nil {
		return nil, err
	}
	q, err := c.find(id, true)
	if err == nil && id.Kind == driver.Private {
		c.private[c.prefix+id.Name] = true
	}
	return q, err
}

func (c *conn) Declare(_ context.Context, queues []driver.Queue, _ []time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range queues {
		if _, err := c.declare(q); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	err := errors.Join(ctx.Err(), limits.CheckMessage(c.prefix, &m))
	if err == nil {
		m.Headers = maps.Clone(m.Headers)
		limits.TrimHeaders(&m)
		c.mu.Lock()
		err = c.route(m)
		c.mu.Unlock()
	}
	done(err)
}

// route adds m to the queues that it is for, after its delay.
func (c *conn) route(m driver.Message) error {
	if c.closed != nil {
		return c.closed
	}
	if m.To.Kind.IsPlain() {
		return c.routePlain(m)
	}
	if m.To.Kind == driver.Topic {
		for q := range c.topics[c.prefix+m.To.Name] {
			q.add(m)
		}
		return nil
	}
	q, err := c.find(m.To, m.To.Kind.Shared())
	if q == nil {
		return err
	}
	if m.Delay <= 0 {
		q.add(m)
		return nil
	}
	c.delayed[c.prefix]++
	time.AfterFunc(m.Delay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.delayed[c.prefix]--
		q.add(m)
	})
	return nil
}

func (c *conn) Mark(_ context.Context, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.markers[c.prefix+name] = true
	return nil
}

func (c *conn) Marked(_ context.Context, name string) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.markers[c.prefix+name], nil
}

func (*conn) Namespace() string { return "in memory" }

func (c *conn) Health() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *conn) Close(context.Context) error {
	c.mu.Lock()
	consumers := c.consumers
	c.closed = errClosed
	c.mu.Unlock()
	// All stop first, or one would be handed what another gives back.
	for _, k := range consumers {
		k.Cancel()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range consumers {
		k.giveBackAll()
	}
	for name := range c.private {
		c.remove(name)
	}
	c.consumers, c.private = nil, nil
	maps.DeleteFunc(c.locks, func(_ string, holder *conn) bool { return holder == c })
	for _, q := range c.queues {
		q.changed.Broadcast() // for consumers that stand by
	}
	return nil
}
