package rabbit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/brokerlimit"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// consumerTag need only be unique within a channel.
const consumerTag = "matsgen"

var errCancelled = errors.New("cancelled by the broker, as when the queue is deleted")

// A consumer passes on a queue's deliveries, over one subscription after another.
type consumer struct {
	conn   *conn
	source driver.Source
	out    chan<- driver.Delivery
	since  time.Time // declarations from before this do not count
	// resuming says that the first subscription has been made.
	resuming bool

	standingBy *session  // on which the queue is ready, but the lock is not ours
	retryAt    time.Time // for the lock

	cancel  context.CancelFunc
	handing sync.Mutex // held while sending to out
}

// A subscription is a consumer's time on one channel.
type subscription struct {
	*window
	deliveries <-chan amqp.Delivery
	cancels    <-chan string // also closes with the channel
	whyClosed  func() error
	lost       func() bool
}

func (c *conn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if err := brokerlimit.CheckSource(c.prefix, source); err != nil {
		return nil, err
	}
	k := &consumer{conn: c, source: source, out: deliveries, since: time.Now().Add(-freshFor)}
	var first *subscription
	err := c.persist(ctx, func(ctx context.Context) (err error) {
		if source.Queue.Kind != driver.Transient {
			first, err = k.subscribe(ctx)
			return err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, errNoAnswer) // its turn may be long in coming
		defer cancel()
		if first, err = k.subscribe(ctx); unreachable(err) || err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, k.explain(err)
	}
	active, cancel := context.WithCancel(c.life.ctx)
	k.cancel, k.resuming = cancel, true
	if !c.life.run(func(context.Context) { k.run(active, first) }) {
		return nil, errClosed
	}
	return k, nil
}

func (k *consumer) Cancel() {
	k.cancel()
	k.handing.Lock()
	defer k.handing.Unlock()
	k.report(nil)
}

// unreachable reports whether err is what a classic queue gives while its member of
// the cluster is down. RabbitMQ 4 takes a minute to say so.
func unreachable(err error) bool { return notFound(err) || errors.Is(err, errNoAnswer) }

// endsWithQueue reports whether the queue is not to be declared again.
func (k *consumer) endsWithQueue() bool { return k.resuming && k.source.Gone != nil }

func (k *consumer) explain(err error) error {
	return fmt.Errorf("consume from %s: %w", k.source.Queue.Name, err)
}

// prepare declares the queue and binds it to its topic.
func (k *consumer) prepare(ctx context.Context, s *session) error {
	c := k.conn
	queue := queueLayout(c.prefix, k.source.Queue)
	topics := topicLayout(c.prefix)
	var layouts []layout
	if !k.endsWithQueue() {
		layouts = append(layouts, queue)
	}
	if k.source.Topic != "" {
		layouts = append(layouts, topics)
	}
	if err := c.topology.ensure(ctx, k.since, layouts...); err != nil || k.source.Topic == "" {
		return err
	}
	err := s.borrow(ctx, func(channel *amqp.Channel) error {
		return channel.QueueBind(queue.queue, c.prefix+k.source.Topic, topics.exchange, false, nil)
	})
	if err != nil {
		k.since = time.Now()
	}
	return err
}

// unbind takes a lost queue off its topic, where RabbitMQ 4 would have it reject
// every event.
func (k *consumer) unbind(ctx context.Context) error {
	c := k.conn
	s, err := c.consuming.session()
	if err == nil && k.source.Topic != "" {
		err = s.borrow(ctx, func(channel *amqp.Channel) error {
			return channel.QueueUnbind(c.prefix+k.source.Queue.Name, c.prefix+k.source.Topic, topicLayout(c.prefix).exchange, nil)
		})
	}
	if notFound(err) {
		return nil
	}
	return err
}

// qualify prepares the queue, and reports whether s may receive from it.
func (k *consumer) qualify(ctx context.Context, s *session) (held bool, err error) {
	stoodBy := k.standingBy == s
	k.standingBy = nil
	if !stoodBy {
		if err := k.prepare(ctx, s); err != nil || k.source.Lock == "" {
			return err == nil, err
		}
	}
	held, k.retryAt, err = k.conn.lock(k.source.Lock).try(ctx, s)
	switch {
	case err == nil && !held:
		k.standingBy = s
	case held && stoodBy: // perhaps for days
		k.since = time.Now().Add(-freshFor)
		err = k.prepare(ctx, s)
	}
	return held, err
}

// subscribe makes one attempt. It returns neither a subscription nor an error
// while another conn has the lock.
func (k *consumer) subscribe(ctx context.Context) (*subscription, error) {
	s, err := k.conn.consuming.await(ctx)
	if err != nil {
		return nil, err
	}
	if k.source.Queue.Kind == driver.Transient {
		if err := k.conn.transientSetups.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer k.conn.transientSetups.Release(1)
	}
	if held, err := k.qualify(ctx, s); err != nil || !held {
		return nil, err
	}
	sub := &subscription{}
	channel, err := s.open(ctx, func(channel *amqp.Channel) (err error) {
		sub.cancels, sub.whyClosed = channel.NotifyCancel(make(chan string, 1)), notifyClose(channel)
		if err := channel.Qos(k.source.Prefetch, 0, false); err != nil {
			return err
		}
		sub.deliveries, err = channel.Consume(k.conn.prefix+k.source.Queue.Name, consumerTag, false, false, false, false, nil)
		return err
	})
	if err != nil {
		k.since = time.Now()
		return nil, err
	}
	sub.window, sub.lost = newWindow(k.conn.acker, channel, k.source.Prefetch), channel.IsClosed
	return sub, nil
}

func (k *consumer) run(ctx context.Context, sub *subscription) {
	defer k.report(nil)
	for {
		if sub != nil {
			k.serve(ctx, sub)
		} else {
			_ = sleep(ctx, time.Until(k.retryAt))
		}
		if ctx.Err() != nil {
			return
		}
		err := outage.Retry(ctx, func() (err error) {
			switch sub, err = k.subscribe(ctx); {
			case k.endsWithQueue() && unreachable(err):
				if err := k.unbind(ctx); err != nil {
					return err
				}
				close(k.source.Gone)
				return outage.Permanent(err)
			case err != nil && ctx.Err() == nil:
				k.report(k.explain(err))
			}
			return err
		})
		if err != nil {
			return
		}
		k.report(nil)
	}
}

// report records why the consumer is not receiving or, with nil, that it is.
func (k *consumer) report(cause error) {
	var stranded error
	if k.source.Queue.Kind == driver.Transient && !refused(cause) { // other flows do not need it
		cause, stranded = nil, cause
	}
	k.conn.troubles.set(k, cause)
	k.conn.stranded.set(k, stranded)
}

// serve uses the subscription until it or ctx ends, and then disposes of it.
func (k *consumer) serve(ctx context.Context, sub *subscription) {
	cause := k.forward(ctx, sub)
	switch {
	case ctx.Err() == nil:
		go sub.close()
		k.report(k.explain(cause))
		k.since = time.Now() // the queue may be gone, or be a new one
	case k.conn.life.ctx.Err() == nil: // on Close, the end of the connection gives everything back
		go sub.windDown()
	}
}

// forward passes on deliveries until ctx or the subscription ends.
func (k *consumer) forward(ctx context.Context, sub *subscription) error {
	for {
		select {
		case d, open := <-sub.deliveries:
			if !open {
				_, cancelled := <-sub.cancels
				return sub.whyEnded(cancelled)
			}
			if err := k.hand(ctx, sub, &d); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (k *consumer) hand(ctx context.Context, sub *subscription, d *amqp.Delivery) error {
	tag, delivery := d.DeliveryTag, decode(k.source.Queue, d)
	delivery.Ack, delivery.GiveBack, delivery.Lost = func() { sub.ack(tag) }, func() { sub.giveBack(tag) }, sub.lost
	sub.add(tag)

	k.handing.Lock()
	defer k.handing.Unlock()
	if ctx.Err() == nil {
		select {
		case k.out <- delivery:
			return nil
		case _, cancelled := <-sub.cancels:
			return sub.whyEnded(cancelled)
		case <-ctx.Done():
		}
	}
	sub.withhold(tag)
	return ctx.Err()
}

func (s *subscription) whyEnded(cancelled bool) error {
	if cancelled {
		return errCancelled
	}
	return s.whyClosed()
}

// windDown gives back what was prefetched but not passed on, so that others
// may have it, and closes the channel once the rest is acknowledged.
func (s *subscription) windDown() {
	defer s.close()
	if s.channel.Cancel(consumerTag, false) != nil {
		return
	}
	if s.withheld != 0 {
		_ = s.channel.Nack(s.withheld, false, true)
	}
	for d := range s.deliveries {
		_ = d.Nack(false, true)
	}
	for s.sendReturns(); !s.empty(); s.sendReturns() {
		select {
		case <-s.flushed:
		case _, open := <-s.cancels:
			if !open {
				return
			}
		}
	}
}
