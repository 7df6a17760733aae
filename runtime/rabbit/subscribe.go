package rabbit

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// prepare declares the queue and binds it to its topic.
func (k *consumer) prepare(ctx context.Context, s *session) error {
	c := k.conn
	var layouts []layout
	if !k.endsWithQueue() {
		layouts = append(layouts, sourceLayout(c.prefix, k.source))
	}
	if k.source.Topic != "" {
		layouts = append(layouts, topicLayout(c.prefix))
	}
	if err := c.topology.ensure(ctx, k.since, layouts...); err != nil || k.source.Topic == "" {
		return err
	}
	err := c.topology.bindings.bind(ctx, s, k.binding())
	if err != nil {
		k.since = time.Now()
	}
	return err
}

// unbind takes a lost queue off its topic, if it has one.
func (k *consumer) unbind(ctx context.Context) error {
	s, err := k.conn.consuming.session()
	if err != nil || k.source.Topic == "" {
		return err
	}
	return k.conn.topology.bindings.unbind(ctx, s, k.binding())
}

// holdEvents has events wait, if the queue is that of a subscription. It does not look whether
// the queue is gone, since RabbitMQ 4.2 still shows a deleted one just after it cancels its consumers.
func (k *consumer) holdEvents(ctx context.Context) {
	if k.source.Topic != "" && k.source.Queue.Kind == driver.Durable {
		k.conn.consuming.ifUp(func(s *session) {
			_ = k.conn.topology.holdEvents(ctx, s) // the queue's next declaration tries again
		})
	}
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
// while another conn has the lock, or the prefetch is 0.
func (k *consumer) subscribe(ctx context.Context) (*subscription, error) {
	s, err := k.link.await(ctx)
	if err != nil {
		return nil, err
	}
	if k.source.Queue.Kind == driver.Transient {
		weight := min(s.setupWeight(), parallelSetups/2)
		if err := k.conn.receiver.transientSetups.Acquire(ctx, weight); err != nil {
			return nil, err
		}
		defer k.conn.receiver.transientSetups.Release(weight)
	}
	prefetch := int(k.prefetch.Load())
	if prefetch == 0 {
		k.standingBy = nil
		return nil, k.prepare(ctx, s)
	}
	if held, err := k.qualify(ctx, s); err != nil || !held {
		return nil, err
	}
	sub := &subscription{queue: k.conn.prefix + k.source.Queue.Name, timeout: k.conn.timeout}
	sub.quorum = k.source.Queue.Kind == driver.Durable
	sub.ordered = sub.quorum && k.source.Lock != ""
	_, err = s.open(ctx, func(channel *amqp.Channel) error {
		sub.ledger = newLedger(k.conn.receiver.acker, channel, s.socket)
		sub.cancels, sub.whyClosed = channel.NotifyCancel(make(chan string, 1)), notifyClose(channel)
		return sub.start(prefetch)
	})
	if err != nil {
		k.since = time.Now()
		return nil, err
	}
	return sub, nil
}
