package rabbit

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A consumer passes on a queue's deliveries, over one subscription after another.
type consumer struct {
	conn   *conn
	link   *link
	source driver.Source
	out    chan<- driver.Delivery
	since  time.Time // declarations from before this do not count
	// resuming says that the first subscription has been made.
	resuming bool

	standingBy *session  // on which the queue is ready, but the lock is not ours
	retryAt    time.Time // for the lock

	prefetch atomic.Int32
	changed  chan struct{} // gets a token when the prefetch is set
	// missed gets a token when a message may have been missed. It becomes the source's Gap
	// only while there is a subscription, and is nil if nobody asks.
	missed chan struct{}

	cancel  context.CancelFunc
	handing sync.Mutex // held while sending to out
	// Close waits for a cancelled consumer to give back what was in transit.
	stopping, stopped sync.Once
}

func (c *conn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if err := checkSource(c.prefix, source); err != nil {
		return nil, err
	}
	if source.Gap != nil {
		return c.consumeWithDrops(ctx, source, deliveries)
	}
	return c.consume(ctx, source, deliveries, nil)
}

func (c *conn) consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery, missed chan struct{}) (driver.Consumer, error) {
	k := &consumer{conn: c, source: source, out: deliveries, since: time.Now().Add(-freshFor), changed: make(chan struct{}, 1), missed: missed}
	if !source.Paused {
		k.prefetch.Store(int32(source.Prefetch))
	}
	if source.Topic != "" {
		c.topology.bindings.start()
	}
	if source.Plain { // so that its queue ages beside this one
		c.topology.begin(jsonLayout(c.prefix), k.since)
	}
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		k.link, err = c.receiver.place(ctx, source.Lock)
		return err
	})
	if err != nil {
		return nil, k.explain(err)
	}
	var first *subscription
	err = c.retry(ctx, func(ctx context.Context) (err error) {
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
		c.receiver.leave(k.link, source.Lock)
		return nil, k.explain(err)
	}
	if source.Topic != "" {
		c.topology.bindings.keep(k.binding(), time.Now())
	}
	active, cancel := context.WithCancel(c.life)
	k.cancel, k.resuming = cancel, true
	if !c.spawn(func(context.Context) { k.run(active, first) }) {
		return nil, errClosed
	}
	if source.Plain {
		if err := c.entrances.open(ctx, k.binding()); err != nil {
			k.Cancel()
			return nil, k.explain(err)
		}
	}
	return k, nil
}

func (k *consumer) binding() binding {
	return binding{k.source.Queue, k.source.Topic, k.source.Plain, k.missed}
}

func (k *consumer) SetPrefetch(n int) {
	k.prefetch.Store(int32(n))
	signal(k.changed)
}

func (k *consumer) Cancel() {
	k.stopping.Do(func() { k.conn.receiver.givingBack.Add(1) })
	k.cancel()
	k.handing.Lock()
	defer k.handing.Unlock()
	k.report(nil)
}

// noteStopped tells Close that nothing more is in transit.
func (k *consumer) noteStopped() {
	k.stopping.Do(func() { k.conn.receiver.givingBack.Add(1) })
	k.stopped.Do(func() { k.conn.receiver.givingBack.Add(-1) })
}

// unreachable reports whether err is what a classic queue gives while its member of
// the cluster is down. RabbitMQ 4 takes a minute to say so.
func unreachable(err error) bool { return notFound(err) || errors.Is(err, errNoAnswer) }

// endsWithQueue reports whether the queue is not to be declared again.
func (k *consumer) endsWithQueue() bool { return k.resuming && k.source.Gone != nil }

func (k *consumer) explain(err error) error {
	return fmt.Errorf("consume from %s: %w", k.source.Queue.Name, err)
}

// run serves one subscription after another, until ctx ends.
func (k *consumer) run(ctx context.Context, sub *subscription) {
	defer k.conn.receiver.leave(k.link, k.source.Lock)
	defer k.noteStopped()
	defer k.report(nil)
	for {
		switch {
		case sub != nil:
			k.serve(ctx, sub)
		case k.prefetch.Load() == 0:
			select {
			case <-k.changed:
				k.since = time.Now().Add(-freshFor) // it may have waited for days
			case <-ctx.Done():
			}
		default:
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
		signal(k.missed) // nothing shows whether the broker kept everything meanwhile
	}
}

// report records why the consumer is not receiving or, with nil, that it is.
func (k *consumer) report(cause error) {
	var stranded error
	if (k.source.Queue.Kind == driver.Transient || k.watchesDrops()) && !refused(cause) { // other flows do not need it
		cause, stranded = nil, cause
	}
	k.conn.failures.set(k, cause)
	k.conn.receiver.transientFailures.set(k, stranded)
}

// serve uses the subscription until it fails or has nothing left to do, and then
// disposes of it.
func (k *consumer) serve(ctx context.Context, sub *subscription) {
	err := k.forward(ctx, sub)
	if k.conn.life.Err() != nil {
		return // Close sends the last acks, and the end of the connection returns the rest
	}
	sub.close()
	if ctx.Err() == nil {
		if errors.Is(err, errCancelled) {
			k.holdEvents(ctx)
		}
		k.report(k.explain(err))
		k.since = time.Now() // the queue may be gone, or be a new one
	}
}

// forward passes on deliveries until ctx ends, and then waits until they are settled.
func (k *consumer) forward(ctx context.Context, sub *subscription) (err error) {
	life, cancelled := k.conn.life, ctx.Done()
	var missed <-chan struct{}
	if k.source.Gap != nil {
		missed = k.missed
	}
	hand := func(d *amqp.Delivery) error { return k.hand(ctx, sub, d) }
	for err == nil && (cancelled != nil || len(sub.retired) > 0) {
		select {
		case d, open := <-sub.current.deliveries:
			if !open {
				return sub.whyEnded()
			}
			err = hand(&d)
		case _, byBroker := <-sub.cancels:
			return sub.explainEnd(byBroker)
		case <-sub.changed:
			if len(k.changed) == 0 { // or the new prefetch comes first
				err = sub.settle(false)
			}
		case <-missed:
			signal(k.source.Gap)
		case <-sub.acksDue:
			err = sub.settle(true)
		case <-k.changed:
			err = sub.retire(hand)
			select {
			case <-k.changed: // only the latest counts
			default:
			}
			if prefetch := int(k.prefetch.Load()); err == nil && prefetch > 0 && ctx.Err() == nil {
				err = sub.restart(prefetch)
			}
		case <-cancelled:
			if cancelled = nil; life.Err() == nil {
				err = sub.retire(hand)
			}
			k.noteStopped()
		case <-life.Done():
			return sub.settle(true)
		}
		if err == nil {
			err = sub.confirmCancel()
		}
	}
	return err
}

// hand passes a delivery on or, if ctx has ended or it would overtake one that is
// going back, gives it back.
func (k *consumer) hand(ctx context.Context, sub *subscription, d *amqp.Delivery) error {
	tag, expiration, delivery := d.DeliveryTag, d.Expiration, decode(k.conn.prefix, k.source.Queue, d)
	m, returns := delivery.Message, delivery.Returns
	delivery.Ack, delivery.Lost = func() { sub.ack(tag) }, sub.lost
	delivery.GiveBack = func() { k.giveBack(sub, tag, m, returns, expiration) }
	if !sub.add(tag) {
		return errStray
	}
	overtakes := sub.ordered && (!sub.current.consuming() || len(k.changed) > 0) && sub.count(everyTag)[returned] > 0

	k.handing.Lock()
	defer k.handing.Unlock()
	if ctx.Err() == nil && !overtakes {
		select {
		case k.out <- delivery:
			return nil
		case _, byBroker := <-sub.cancels:
			return sub.explainEnd(byBroker)
		case <-ctx.Done():
		}
	}
	delivery.GiveBack()
	return nil
}

// copyRetry is the pause after the copy of a transient message could not be sent.
const copyRetry = 100 * time.Millisecond

// giveBack returns a message that was not begun. The broker counts every requeue,
// so where the count would do harm, a copy is published in its place.
func (k *consumer) giveBack(sub *subscription, tag uint64, m driver.Message, returns int, expiration string) {
	transient := m.To.Kind == driver.Transient && returns == 0
	reset := m.To.Kind == driver.Durable && returns > 0 && k.source.ResetReturns
	switch {
	case sub.lost(): // the broker has it already
	case transient || reset:
		if millis, err := strconv.ParseInt(expiration, 10, 64); err == nil {
			m.TimeToLive = time.Duration(millis) * time.Millisecond
		}
		k.conn.receiver.givingBack.Add(1)
		k.replace(sub, tag, m)
	default:
		sub.requeue(tag)
	}
}

// replace acknowledges a message once its copy has been published.
func (k *consumer) replace(sub *subscription, tag uint64, m driver.Message) {
	c := k.conn
	c.Publish(c.life, m, func(err error) {
		switch {
		case err == nil:
			sub.ack(tag)
		case m.To.Kind != driver.Transient:
			sub.requeue(tag)
		case !sub.lost() && c.life.Err() == nil:
			time.AfterFunc(copyRetry, func() { k.replace(sub, tag, m) })
			return
		}
		c.receiver.givingBack.Add(-1)
	})
}
