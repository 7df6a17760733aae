package nats

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	natsio "github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	// tick is how often leases, requests and locks are looked after.
	tick = 500 * time.Millisecond
	// parallelCalls bounds the requests to JetStream that one operation has under way.
	parallelCalls = 8
)

type conn struct {
	*session
	limits driver.Limits
	link   *outage.Tracker
	life   context.Context
	end    context.CancelFunc

	publisher *publisher
	writer    writer
	leases    leases
	locks     *locks
	// copying counts the deliveries that are being given back as copies.
	copying atomic.Int64

	mu      sync.Mutex
	running map[*consumer]struct{} // nil once Close has begun
	private []*feed                // to be deleted by Close
}

// newConn closes the session if it fails.
func newConn(ctx context.Context, s *session, link *outage.Tracker) (*conn, error) {
	c := &conn{session: s, limits: limitsFor(s.nc.MaxPayload()), link: link, locks: newLocks(s), running: map[*consumer]struct{}{}}
	c.life, c.end = context.WithCancel(context.Background())
	c.writer.nc, c.leases.writer, c.leases.held = s.nc, &c.writer, map[*lease]struct{}{}
	topics, err := s.declareStream(ctx, anyTopic)
	if err == nil {
		c.publisher, err = newPublisher(c.life, s, c.limits, topics.CachedInfo().Created)
	}
	if err != nil {
		c.end()
		s.nc.Close()
		return nil, err
	}
	s.nc.SetDisconnectErrHandler(func(_ *natsio.Conn, err error) {
		if c.leases.dropAll(); c.life.Err() == nil {
			_ = link.Report(errors.Join(natsio.ErrDisconnected, err))
		}
	})
	s.nc.SetReconnectHandler(func(*natsio.Conn) {
		_ = link.Report(nil)
		c.leases.returnDropped()
		c.maintain(true)
	})
	// Locks wait for the server, and leases must not wait for them.
	go c.every(func() { c.maintain(false) })
	go c.every(c.keepLocks)
	return c, nil
}

func (c *conn) every(work func()) {
	for outage.Sleep(c.life, tick) {
		work()
	}
}

func (c *conn) consumers() []*consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.running))
}

func (c *conn) forget(consumer *consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, consumer)
}

func (c *conn) maintain(reconnected bool) {
	now := time.Now()
	c.leases.renew(now)
	for _, consumer := range c.consumers() {
		consumer.apply()
		for _, f := range consumer.feeds {
			f.maintain(now, reconnected)
			if lock := consumer.source.Lock; lock != "" && !c.locks.holds(lock) {
				c.leases.unpark(f.pullSubject)
			}
		}
	}
}

func (c *conn) keepLocks() {
	var locks []string
	for _, consumer := range c.consumers() {
		if wanted, _ := consumer.state(); wanted && consumer.source.Lock != "" {
			locks = append(locks, consumer.source.Lock)
		}
	}
	if err := errors.Join(c.locks.keep(c.life, locks...), c.listQueues(c.life)); c.life.Err() == nil && c.nc.IsConnected() {
		_ = c.link.Report(err)
	}
}

func (c *conn) listQueues(ctx context.Context) error {
	return c.locks.list(ctx, func() roster {
		queues := roster{}
		for _, consumer := range c.consumers() {
			if q := consumer.source.Queue; q.Kind.Shared() {
				_, pulling := consumer.state()
				queues.add(q.Name, pulling)
			}
		}
		return queues
	})
}

func (*conn) Capabilities() driver.Capabilities {
	return driver.Capabilities{Delays: true, Locks: true, Plain: true}
}

func (c *conn) Limits() driver.Limits { return c.limits }

func (c *conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	c.publisher.publish(ctx, m, done)
}

// await waits out an outage until ctx ends or the connection is closed.
func (c *conn) await(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	if err := retry(ctx, func() error { return try(ctx) }); err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	return nil
}

func (c *conn) Declare(ctx context.Context, queues []driver.Queue, _ []time.Duration) error {
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for _, q := range queues {
		group.Go(func() error {
			if err := c.limits.CheckQueue(c.names.prefix, q); err != nil {
				return fmt.Errorf("nats: %w", err)
			}
			return c.await(ctx, func(ctx context.Context) error { _, err := c.declareStream(ctx, q); return err })
		})
	}
	return group.Wait()
}

func (c *conn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if err := c.limits.CheckSource(c.names.prefix, source); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	consumer := &consumer{conn: c, source: source}
	consumer.life, consumer.cancel = context.WithCancel(c.life)
	consumer.out = &handoff{to: deliveries, closed: consumer.life.Done()}
	if err := c.await(ctx, func(ctx context.Context) error { return c.start(ctx, consumer) }); err != nil {
		consumer.Cancel()
		return nil, fmt.Errorf("consume %s: %w", source.Queue.Name, err)
	}
	if !source.Paused {
		consumer.SetPrefetch(source.Prefetch)
	}
	_ = c.listQueues(ctx) // The next tick tries again.
	return consumer, nil
}

func (c *conn) start(ctx context.Context, consumer *consumer) error {
	source := consumer.source
	taps, err := c.tapsOf(ctx, source)
	consumer.feeds = nil
	for _, t := range taps {
		if err == nil {
			_, err = c.declareTap(ctx, t)
		}
		consumer.feeds = append(consumer.feeds, newFeed(consumer, t))
	}
	if err == nil && source.Lock != "" && !source.Paused {
		err = c.locks.keep(ctx, source.Lock)
	}
	if err == nil && source.Plain && source.Topic == "" {
		if consumer.calls == nil {
			consumer.calls, err = c.takeCalls(source.Queue)
		}
		err = errors.Join(err, c.call(ctx, c.nc.FlushWithContext))
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		return natsio.ErrConnectionClosed
	}
	if c.running[consumer] = struct{}{}; source.Queue.Kind == driver.Private {
		c.private = append(c.private, consumer.feeds...)
	}
	return nil
}

func (c *conn) Health() error {
	if c.life.Err() != nil {
		return natsio.ErrConnectionClosed
	}
	if err := c.link.Err(); err != nil {
		return err
	}
	for _, consumer := range c.consumers() {
		for _, f := range consumer.feeds {
			if err := f.health(); err != nil {
				return fmt.Errorf("nats: consume %s: %w", consumer.source.Queue.Name, err)
			}
		}
	}
	return nil
}

// A marker is a consumer of a subject that nothing is sent to.
func (c *conn) marker(name string) tap {
	return newTap(anyTopic, c.names.of("~marker."+name), c.names.topic("marker.none", name))
}

func (c *conn) Mark(ctx context.Context, name string) error {
	return c.await(ctx, func(ctx context.Context) error { _, err := c.declareTap(ctx, c.marker(name)); return err })
}

func (c *conn) Marked(ctx context.Context, name string) (marked bool, _ error) {
	err := c.await(ctx, func(ctx context.Context) error {
		info, err := c.consumerInfo(ctx, c.names.topics, c.marker(name).config.Durable)
		marked = info != nil
		return err
	})
	return marked, err
}

// Namespace cannot name the account, which a server does not tell its clients.
func (*conn) Namespace() string { return "NATS JetStream" }
