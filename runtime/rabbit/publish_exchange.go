package rabbit

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Events reach the topics' exchange through the publish exchange, which the broker
// deletes together with it. Whoever finds that missing holds events back while
// subscribers bind their queues, and only then declares it. So no publisher can use
// a new exchange too early, even if it never noticed that the old one went.
const (
	// firstHold is for a conn that has never seen the publish exchange, as in a new system.
	firstHold = 3 * bindingTick
	// deletedHold is for one that has.
	deletedHold = 5 * time.Second
	// outageHold leaves subscribers time to reconnect and to declare their queues,
	// if the broker has been away within recentOutage.
	outageHold   = 15 * time.Second
	recentOutage = time.Minute
)

// declarePublishExchange returns once events can be published.
func (t *topology) declarePublishExchange(ctx context.Context, s *session, publish layout) error {
	topics := topicLayout(t.conn.prefix)
	bind := func(channel *amqp.Channel) error {
		return channel.ExchangeBind(topics.exchange, "", publish.exchange, false, nil)
	}
	err := s.withChannel(ctx, publish.findExchange)
	if err == nil {
		err = s.withChannel(ctx, bind) // in case its maker did not get that far
	}
	if notFound(err) {
		if err := t.declare(ctx, topics, false); err != nil {
			return err
		}
		if err := sleep(ctx, t.hold()); err != nil {
			return err
		}
		if s, err = t.conn.consuming.session(); err != nil { // it may be another by now
			return err
		}
		if err := s.withChannel(ctx, topics.findExchange); err != nil {
			return err
		}
		err = s.withChannel(ctx, func(channel *amqp.Channel) error {
			if err := publish.declareExchange(channel); err != nil {
				return err
			}
			return bind(channel)
		})
	}
	if err == nil {
		t.sawPublishExchange.Store(true)
	}
	return err
}

func (t *topology) hold() time.Duration {
	switch {
	case t.conn.consuming.tracker.FailedSince(time.Now().Add(-recentOutage)):
		return outageHold
	case t.sawPublishExchange.Load():
		return deletedHold
	}
	return firstHold
}

// holdEventsIfMissing deletes the publish exchange if a subscription's queue is gone,
// so that events wait until there is a new one.
func (t *topology) holdEventsIfMissing(ctx context.Context, s *session, subscription layout) error {
	err := s.withChannel(ctx, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclarePassive(subscription.queue, true, false, false, false, nil)
		return err
	})
	if !notFound(err) {
		return err
	}
	return s.withChannel(ctx, func(channel *amqp.Channel) error {
		return channel.ExchangeDelete(publishLayout(t.conn.prefix).exchange, false, false)
	})
}
