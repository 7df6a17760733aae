package rabbit

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Events reach the topics' exchange through an entry: an exchange that the broker
// deletes together with it. Whoever finds the entry missing holds events back while
// subscribers bind their queues, and only then declares it. So no publisher can use
// a new exchange too early, even if it never noticed that the old one went.
const (
	// firstHold is for a conn that has never seen the entry, as in a new system.
	firstHold = 3 * bindingTick
	// deletedHold is for one that has.
	deletedHold = 5 * time.Second
	// outageHold leaves subscribers time to reconnect and to declare their queues,
	// if the broker has been away within recentOutage.
	outageHold   = 15 * time.Second
	recentOutage = time.Minute
)

// declareEntry returns once events can be published.
func (t *topology) declareEntry(ctx context.Context, s *session, entry layout) error {
	topics := topicLayout(t.prefix)
	bind := func(channel *amqp.Channel) error {
		return channel.ExchangeBind(topics.exchange, "", entry.exchange, false, nil)
	}
	err := findExchange(ctx, s, entry)
	if err == nil {
		err = s.borrow(ctx, bind) // in case its maker did not get that far
	}
	if notFound(err) {
		if err := t.declare(ctx, topics, false); err != nil {
			return err
		}
		if err := sleep(ctx, t.hold()); err != nil {
			return err
		}
		if s, err = t.link.session(); err != nil { // it may be another by now
			return err
		}
		if err := findExchange(ctx, s, topics); err != nil {
			return err
		}
		err = s.borrow(ctx, func(channel *amqp.Channel) error {
			if err := channel.ExchangeDeclare(entry.exchange, entry.exchangeKind, true, true, false, false, entry.exchangeArgs); err != nil {
				return err
			}
			return bind(channel)
		})
	}
	if err == nil {
		t.sawEntry.Store(true)
	}
	return err
}

func (t *topology) hold() time.Duration {
	switch {
	case t.link.tracker.FailedSince(time.Now().Add(-recentOutage)):
		return outageHold
	case t.sawEntry.Load():
		return deletedHold
	}
	return firstHold
}

// holdEventsIfMissing deletes the entry if a subscription's queue is gone, so that
// events wait until there is a new one.
func (t *topology) holdEventsIfMissing(ctx context.Context, s *session, subscription layout) error {
	err := s.borrow(ctx, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclarePassive(subscription.queue, true, false, false, false, nil)
		return err
	})
	if !notFound(err) {
		return err
	}
	return s.borrow(ctx, func(channel *amqp.Channel) error {
		return channel.ExchangeDelete(entryLayout(t.prefix).exchange, false, false)
	})
}

func findExchange(ctx context.Context, s *session, l layout) error {
	return s.borrow(ctx, func(channel *amqp.Channel) error {
		return channel.ExchangeDeclarePassive(l.exchange, l.exchangeKind, true, false, false, false, nil)
	})
}
