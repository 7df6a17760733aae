package rabbit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// closeTimeout bounds a Close whose ctx would let it wait longer.
const closeTimeout = 5 * time.Second

// conn is the [driver.Conn].
type conn struct {
	prefix     string
	vhost      string
	timeout    time.Duration
	life       lifetime
	publishing *link
	consuming  *link // also declares
	consumers  *consumingLinks
	givingBack counter // cancelled consumers with messages in transit, and unsent copies
	topology   *topology
	publisher  *publisher
	acker      *acker
	troubles   troubles
	stranded   troubles // transient queues that are out of reach, which leaves the node healthy
	locks      sync.Map // of *lock, by name
	closeOnce  sync.Once
}

func newConn(b *Broker, client driver.Client, vhost string) *conn {
	c := &conn{prefix: client.Prefix, vhost: vhost, timeout: b.timeout, acker: newAcker()}
	c.life.ctx, c.life.cancel = context.WithCancelCause(context.Background())
	c.troubles.tracker, c.troubles.causes = outage.NewTracker(client.Logger, "rabbitmq queue"), map[any]error{}
	c.stranded.tracker, c.stranded.causes = outage.NewTracker(client.Logger, "rabbitmq non-persistent queue"), map[any]error{}
	c.publisher = &publisher{conn: c, senders: map[route]*sender{}}
	c.publishing = newLink(outage.NewTracker(client.Logger, "rabbitmq publishing"), func(ctx context.Context) (*session, error) {
		s, err := b.dial(ctx, client.Name+" (publishing)", c.publisher.busy)
		if err == nil {
			s.pool = newChannelPool(c, s)
		}
		return s, err
	})
	consumingLink := func(logger *slog.Logger) *link {
		return newLink(outage.NewTracker(logger, "rabbitmq consuming"), func(ctx context.Context) (*session, error) {
			return b.dial(ctx, client.Name+" (consuming)", c.acker.sending.Load)
		})
	}
	c.consuming = consumingLink(client.Logger)
	// The consumers of further connections log their outages.
	c.consumers = newConsumingLinks(&c.life, c.consuming, func() *link { return consumingLink(slog.New(slog.DiscardHandler)) })
	c.topology = &topology{prefix: c.prefix, life: &c.life, link: c.consuming, declared: map[identity]*declaration{}}
	c.topology.bindings = &bindings{conn: c, boundAt: map[binding]time.Time{}}
	return c
}

func (c *conn) start(ctx context.Context) error {
	for _, l := range []*link{c.consuming, c.publishing} {
		if err := c.persist(ctx, l.connect); err != nil {
			return fmt.Errorf("rabbitmq: %w", err)
		}
		c.life.run(l.supervise)
	}
	c.life.run(c.acker.run)
	return nil
}

// persist repeats try until it succeeds or is refused, or ctx or the conn ends.
func (c *conn) persist(ctx context.Context, try func(context.Context) error) error {
	if c.life.ctx.Err() != nil {
		return errClosed
	}
	ctx, cancel := outage.Until(ctx, c.life.ctx)
	defer cancel()
	return outage.Retry(ctx, func() error {
		err := try(ctx)
		if refused(err) {
			return outage.Permanent(err)
		}
		return err
	})
}

// withSession is persist for work on the connection that declares.
func (c *conn) withSession(ctx context.Context, try func(context.Context, *session) error) error {
	return c.persist(ctx, func(ctx context.Context) error {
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
	group, ctx := errgroup.WithContext(ctx)
	for _, each := range layouts {
		group.Go(func() error {
			return c.withSession(ctx, func(ctx context.Context, _ *session) error { return c.topology.ensure(ctx, since, each) })
		})
	}
	return group.Wait()
}

func (c *conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if err := cmp.Or(ctx.Err(), checkMessage(c.prefix, &m)); err != nil {
		done(err)
		return
	}
	c.publisher.publish(&outgoing{ctx: ctx, message: m, done: done})
}

func (c *conn) Health() error {
	return cmp.Or(context.Cause(c.life.ctx), c.publishing.tracker.Err(), c.consumers.err(), c.troubles.tracker.Err())
}

func (c *conn) Close(ctx context.Context) error {
	var err error
	c.closeOnce.Do(func() { err = c.close(ctx) })
	return err
}

func (c *conn) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if c.publishing.tracker.Err() == nil {
		c.givingBack.wait(ctx)
	}
	c.life.end()
	cut := func(s *session) { s.socket.cut(errClosed) }
	inTime := context.AfterFunc(ctx, func() {
		c.publishing.ifUp(cut)
		c.consumers.each(cut)
	})
	var goodbye sync.WaitGroup
	goodbye.Go(func() { c.publishing.ifUp((*session).close) })
	c.life.running.Wait()

	if ctx.Err() != nil {
		c.consumers.each(cut)
	}
	c.acker.flush()
	c.consuming.ifUp(func(s *session) { c.topology.deletePrivate(ctx, s) })
	c.consumers.each((*session).close)
	goodbye.Wait()
	c.publishing.ifUp(cut) // in case a dial finished as Close began
	if !inTime() {
		return fmt.Errorf("rabbitmq: closed without the broker's answer: %w", ctx.Err())
	}
	return nil
}
