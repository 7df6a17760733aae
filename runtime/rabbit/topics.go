package rabbit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// bindingTick is how often a subscriber checks that the publish exchange is there.
	bindingTick = 500 * time.Millisecond
	// The broker does not tell of a deleted binding, so each is made again when it
	// is bindingAge old, though no more than bindingsPerTick at a time.
	bindingAge      = 2 * time.Second
	bindingsPerTick = 8
)

// bindings keeps the queues of a conn's sources bound to their topics. It does so
// until Close, since a paused subscription must get events too.
type bindings struct {
	conn    *conn
	started sync.Once

	mu      sync.Mutex
	boundAt map[binding]time.Time // zero if it may be missing
	// renewing is held during a renewal, so that none follows a lost queue's unbind.
	renewing sync.Mutex

	// foundAt is when a check last found the publish exchange, and wasDeleted says that the
	// latest found it deleted.
	foundAt    time.Time
	wasDeleted bool
	// needSpares says that any check has found it deleted. Until then, an operator who
	// takes a queue off its topic has only one binding to remove.
	needSpares atomic.Bool
}

// A binding is a queue's subscription to a topic.
type binding struct {
	queue driver.Queue
	topic string
	plain bool
	// missed, if set, gets a token when the binding is made after it may have been missing.
	missed chan<- struct{}
}

// each calls use for every AMQP binding that b stands for. Plain events come without the prefix.
func (k *bindings) each(b binding, use func(key string, args amqp.Table) error) error {
	useKeys := func(args amqp.Table) error {
		if err := use(k.conn.prefix+b.topic, args); err != nil || !b.plain {
			return err
		}
		return use(b.topic, args)
	}
	if k.needSpares.Load() {
		return withSpare(useKeys)
	}
	return useKeys(nil)
}

// start begins the checks, unless they run already.
func (k *bindings) start() { k.started.Do(func() { k.conn.spawn(k.run) }) }

// keep has b renewed from now on.
func (k *bindings) keep(b binding, boundAt time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.boundAt[b] = boundAt
}

// subscription returns the binding of the named queue, if it is that of a subscription.
func (k *bindings) subscription(queue string) (binding, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for b := range k.boundAt {
		if b.queue.Kind == driver.Durable && k.conn.prefix+b.queue.Name == queue {
			return b, true
		}
	}
	return binding{}, false
}

func (k *bindings) bind(ctx context.Context, s *session, b binding) error {
	prefix := k.conn.prefix
	return s.withChannel(ctx, func(channel *amqp.Channel) error {
		return k.each(b, func(key string, args amqp.Table) error {
			return channel.QueueBind(prefix+b.queue.Name, key, prefix+topicName, false, args)
		})
	})
}

// unbind takes a lost queue off its topic for good. RabbitMQ 4 would have that queue
// reject every event.
func (k *bindings) unbind(ctx context.Context, s *session, b binding) error {
	k.renewing.Lock()
	defer k.renewing.Unlock()
	prefix := k.conn.prefix
	err := s.withChannel(ctx, func(channel *amqp.Channel) error {
		return k.each(b, func(key string, args amqp.Table) error {
			return channel.QueueUnbind(prefix+b.queue.Name, key, prefix+topicName, args)
		})
	})
	if err != nil && !notFound(err) {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.boundAt, b)
	return nil
}

func (k *bindings) run(ctx context.Context) {
	k.conn.topology.begin(publishLayout(k.conn.prefix), time.Time{}) // so that the first event need not wait
	for sleep(ctx, bindingTick) == nil {
		k.conn.consuming.ifUp(func(s *session) { k.check(ctx, s) })
	}
}

// check makes the bindings that are due, or all if the topics' exchange may be new.
func (k *bindings) check(ctx context.Context, s *session) {
	publish := publishLayout(k.conn.prefix)
	existed := k.conn.topology.sawPublishExchange.Load()
	err := s.withChannel(ctx, publish.findExchange)
	missing := notFound(err)
	// After a long time without a look, it may have been deleted and made again.
	unwatched := err == nil && !k.wasDeleted && !k.foundAt.IsZero() && time.Since(k.foundAt) > deletedHold
	lost := unwatched || missing && existed && !k.wasDeleted
	if k.wasDeleted = missing && existed; err == nil {
		k.foundAt = time.Now()
	}
	if k.wasDeleted {
		k.needSpares.Store(true)
	}
	if missing {
		k.conn.topology.begin(publish, time.Now())
		_ = k.conn.topology.ensure(ctx, time.Now(), topicLayout(k.conn.prefix)) // or the binds fail, and say why
	}
	k.mu.Lock()
	if lost {
		for b := range k.boundAt {
			k.boundAt[b] = time.Time{}
		}
	}
	boundAt := maps.Clone(k.boundAt)
	k.mu.Unlock()
	renewed := 0
	for _, b := range slices.SortedFunc(maps.Keys(boundAt), func(a, b binding) int { return boundAt[a].Compare(boundAt[b]) }) {
		if !missing && !boundAt[b].IsZero() {
			if renewed++; renewed > bindingsPerTick || time.Since(boundAt[b]) < bindingAge {
				return
			}
		}
		k.renew(ctx, s, b)
	}
}

func (k *bindings) renew(ctx context.Context, s *session, b binding) {
	k.renewing.Lock()
	defer k.renewing.Unlock()
	k.mu.Lock()
	before, kept := k.boundAt[b]
	k.mu.Unlock()
	if !kept {
		return
	}
	var boundAt time.Time
	var failure error
	switch err := k.bind(ctx, s, b); {
	case err == nil:
		if boundAt = time.Now(); before.IsZero() {
			signal(b.missed)
		}
	case refused(err):
		failure = fmt.Errorf("bind %s to the topic %s: %w", b.queue.Name, b.topic, err)
	case notFound(err) && b.queue.Kind != driver.Private: // no consumer does it while paused
		k.conn.topology.begin(queueLayout(k.conn.prefix, b.queue), time.Now())
	}
	k.keep(b, boundAt)
	k.conn.failures.set(b, failure)
}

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

// holdEvents deletes the publish exchange, so that events wait until there is a new one.
func (t *topology) holdEvents(ctx context.Context, s *session) error {
	return s.withChannel(ctx, func(channel *amqp.Channel) error {
		return channel.ExchangeDelete(publishLayout(t.conn.prefix).exchange, false, false)
	})
}
