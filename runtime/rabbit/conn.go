package rabbit

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// closeTimeout bounds a Close whose ctx would let it wait longer.
const closeTimeout = 5 * time.Second

// conn is the [driver.Conn].
type conn struct {
	prefix  string
	vhost   string
	timeout time.Duration
	// clustered says that the broker is known to have several members.
	clustered bool

	consuming *link // also declares
	topology  *topology
	entrances *entrances
	publisher *publisher
	receiver  *receiver
	failures  *failures

	// life ends with Close, which waits for the goroutines that are running.
	life      context.Context
	end       context.CancelCauseFunc
	ending    sync.Mutex // keeps goroutines from starting once Close waits
	running   sync.WaitGroup
	closeOnce sync.Once
}

func newConn(b *Broker, client driver.Client, vhost string) *conn {
	c := &conn{prefix: client.Prefix, vhost: vhost, timeout: b.timeout, clustered: len(b.urls) > 1, failures: newFailures(client.Logger, "rabbitmq queue")}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.publisher, c.receiver = newPublisher(c, b, client), newReceiver(c, b, client)
	c.consuming = c.receiver.links[0]
	c.topology = &topology{conn: c, declared: map[declarationKey]*declaration{}}
	c.topology.bindings = &bindings{conn: c, boundAt: map[binding]time.Time{}}
	c.entrances = &entrances{conn: c}
	return c
}

func (c *conn) start(ctx context.Context) error {
	for _, l := range []*link{c.consuming, c.publisher.link} {
		if err := c.retry(ctx, l.connect); err != nil {
			return fmt.Errorf("rabbitmq: %w", err)
		}
		c.spawn(l.supervise)
	}
	c.spawn(c.receiver.acker.run)
	return nil
}

// spawn starts work that Close waits for, and reports false if it is too late for that.
func (c *conn) spawn(work func(context.Context)) bool {
	c.ending.Lock()
	defer c.ending.Unlock()
	if c.life.Err() != nil {
		return false
	}
	c.running.Go(func() { work(c.life) })
	return true
}

// retry repeats try until it succeeds or is refused, or ctx or the conn ends.
func (c *conn) retry(ctx context.Context, try func(context.Context) error) error {
	if c.life.Err() != nil {
		return errClosed
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	return outage.Retry(ctx, func() error {
		err := try(ctx)
		if refused(err) {
			return outage.Permanent(err)
		}
		return err
	})
}

// withSession is retry for work on the connection that declares.
func (c *conn) withSession(ctx context.Context, try func(context.Context, *session) error) error {
	return c.retry(ctx, func(ctx context.Context) error {
		s, err := c.consuming.await(ctx)
		if err != nil {
			return err
		}
		return try(ctx, s)
	})
}

func (c *conn) Declare(ctx context.Context, queues []driver.Queue, delays []time.Duration) error {
	var layouts []layout
	for _, q := range queues {
		if err := limits.CheckQueue(c.prefix, q); err != nil {
			return err
		}
		layouts = append(layouts, queueLayout(c.prefix, q))
	}
	for _, delay := range delays {
		layouts = append(layouts, delayLayouts(c.prefix, delay)...)
	}
	since := time.Now().Add(-freshFor)
	return c.withSession(ctx, func(ctx context.Context, _ *session) error { return c.topology.ensure(ctx, since, layouts...) })
}

func (c *conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if err := cmp.Or(ctx.Err(), checkMessage(c.prefix, &m)); err != nil {
		done(err)
		return
	}
	if m.To.Kind == driver.PlainReply {
		c.publishReply(ctx, m, done)
		return
	}
	c.publisher.publish(&outgoing{ctx: ctx, message: m, done: done})
}

func (c *conn) Health() error {
	return cmp.Or(context.Cause(c.life), c.publisher.link.tracker.Err(), c.receiver.err(), c.failures.tracker.Err())
}

func (c *conn) Close(ctx context.Context) error {
	var err error
	c.closeOnce.Do(func() { err = c.close(ctx) })
	return err
}

func (c *conn) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	publishing := c.publisher.link
	for c.receiver.givingBack.Load() > 0 && publishing.tracker.Err() == nil && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	c.ending.Lock()
	c.end(errClosed)
	c.ending.Unlock()
	inTime := context.AfterFunc(ctx, func() {
		publishing.ifUp((*session).abort)
		c.receiver.each((*session).abort)
	})
	var closing sync.WaitGroup
	closing.Go(func() { publishing.ifUp((*session).close) })
	c.running.Wait()
	c.receiver.close(ctx)
	closing.Wait()
	publishing.ifUp((*session).abort) // in case a dial finished as Close began
	if !inTime() {
		return fmt.Errorf("rabbitmq: closed without the broker's answer: %w", ctx.Err())
	}
	return nil
}

func (c *conn) Mark(ctx context.Context, name string) error {
	return c.withSession(ctx, func(ctx context.Context, s *session) error {
		return s.withChannel(ctx, markerLayout(c.prefix, name).declareExchange)
	})
}

func (c *conn) Marked(ctx context.Context, name string) (marked bool, err error) {
	err = c.withSession(ctx, func(ctx context.Context, s *session) error {
		err := s.withChannel(ctx, markerLayout(c.prefix, name).findExchange)
		if marked = err == nil; notFound(err) {
			return nil
		}
		return err
	})
	return marked, err
}

func (c *conn) Namespace() string { return fmt.Sprintf("RabbitMQ virtual host %q", c.vhost) }
