package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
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
	locks     *locks

	mu      sync.Mutex
	closing bool
	// running has a cancelled consumer too, until its messages are settled.
	running map[*consumer]struct{}
	private []*feed // to be deleted by Close
}

// newConn closes the session if it fails.
func newConn(ctx context.Context, s *session, link *outage.Tracker) (*conn, error) {
	c := &conn{session: s, limits: limitsFor(s.nc.MaxPayload()), link: link, locks: newLocks(s), running: map[*consumer]struct{}{}}
	c.life, c.end = context.WithCancel(context.Background())
	c.writer.nc = s.nc
	topics, err := s.declareStream(ctx, anyTopic)
	if err == nil {
		err = s.version.check(topics.CachedInfo().Config.Replicas > 1)
	}
	if err == nil {
		c.publisher, err = newPublisher(c.life, s, c.limits, topics.CachedInfo().Created)
	}
	if err != nil {
		c.end()
		s.nc.Close()
		return nil, err
	}
	s.nc.SetDisconnectErrHandler(func(_ *natsio.Conn, err error) {
		for _, consumer := range c.consumers() {
			consumer.eachFeed(func(f *feed) {
				f.doubt()
				f.dropAll() // A server that restarts may give their numbers to other messages.
			})
		}
		if c.life.Err() == nil {
			_ = link.Report(cmp.Or(c.expelled(), errors.Join(natsio.ErrDisconnected, err)))
		}
	})
	// Locks wait for the server, and leases must not wait for them.
	go c.every(tick, c.maintain)
	go c.every(tick, c.keepLocks)
	if s.version.trims() {
		for _, name := range []string{s.names.topics, s.names.private} {
			t := &trimmer{session: s, name: name}
			go c.every(trimTime, func() { c.trim(t) })
		}
	}
	return c, nil
}

// expelled tells of an error of the server's after which the library never connects again.
func (c *conn) expelled() error {
	if !c.nc.IsClosed() {
		return nil
	}
	return fmt.Errorf("the server has ended the connection for good, so the node must be restarted: %w", cmp.Or(c.nc.LastError(), natsio.ErrConnectionClosed))
}

func (c *conn) every(pause time.Duration, work func()) {
	for outage.Sleep(c.life, pause) {
		work()
	}
}

func (c *conn) consumers() []*consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.running))
}

func (c *conn) isClosing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closing
}

func (c *conn) maintain() {
	for _, consumer := range c.consumers() {
		if consumer.maintain() {
			c.mu.Lock()
			delete(c.running, consumer)
			c.mu.Unlock()
			for _, f := range consumer.feeds {
				go func() { _ = f.inbox.Unsubscribe() }()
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

func (c *conn) trim(t *trimmer) {
	if c.isClosing() || c.locks.keep(c.life, trimLock) != nil || !c.locks.holds(trimLock) {
		return
	}
	if err := t.trim(c.life); err != nil && c.Health() == nil {
		c.logger.Warn("could not remove the handled messages of a nats stream; will try again", "stream", t.name, "error", err)
	}
}

func (c *conn) listQueues(ctx context.Context) error {
	return c.locks.list(ctx, func() roster {
		queues := roster{}
		for _, consumer := range c.consumers() {
			if q := consumer.source.Queue; q.Kind.Shared() && consumer.life.Err() == nil {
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

// persist waits out an outage until ctx ends or the connection is closed.
func (c *conn) persist(ctx context.Context, try func(context.Context) error) error {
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
			return c.persist(ctx, func(ctx context.Context) error { _, err := c.declareStream(ctx, q); return err })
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
	if err := c.persist(ctx, func(ctx context.Context) error { return c.start(ctx, consumer) }); err != nil {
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
	for _, t := range taps {
		if err == nil {
			_, _, err = c.declareTap(ctx, t)
		}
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
	for _, t := range taps {
		f, err := newFeed(consumer, t)
		if err != nil { // The connection is closed.
			return err
		}
		consumer.feeds = append(consumer.feeds, f)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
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
	if err := cmp.Or(c.expelled(), c.link.Err()); err != nil {
		return err
	}
	if !c.nc.IsConnected() {
		return natsio.ErrDisconnected
	}
	for _, consumer := range c.consumers() {
		for _, f := range consumer.feeds {
			if err := f.health(); err != nil && consumer.life.Err() == nil {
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
	return c.persist(ctx, func(ctx context.Context) error { _, _, err := c.declareTap(ctx, c.marker(name)); return err })
}

func (c *conn) Marked(ctx context.Context, name string) (marked bool, _ error) {
	err := c.persist(ctx, func(ctx context.Context) error {
		info, err := c.consumerInfo(ctx, c.names.topics, c.marker(name).config.Durable)
		marked = info != nil
		return err
	})
	return marked, err
}

// Namespace cannot name the account, which a server does not tell its clients.
func (*conn) Namespace() string { return "NATS JetStream" }
