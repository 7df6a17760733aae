package rabbit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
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

// A bindingKeeper is a conn that keeps the queues of its sources bound to their
// topics. It does so until Close, since a paused subscription must get events too.
type bindingKeeper struct {
	*conn
	started sync.Once

	mu      sync.Mutex
	boundAt map[binding]time.Time // zero if it is known to be missing
	// binding is held during a bind, so that none follows a lost queue's unbind.
	binding sync.Mutex
}

type binding struct {
	queue driver.Queue
	topic string
}

func (k *bindingKeeper) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if source.Topic == "" {
		return k.conn.Consume(ctx, source, deliveries)
	}
	k.started.Do(func() { k.life.run(k.run) })
	b, tellGone, gone := binding{source.Queue, source.Topic}, source.Gone, make(chan struct{})
	if tellGone != nil {
		source.Gone = gone
	}
	consumer, err := k.conn.Consume(ctx, source, deliveries)
	if err != nil {
		return nil, err
	}
	k.set(b, time.Now())
	if tellGone != nil {
		k.life.run(func(ctx context.Context) {
			select {
			case <-gone:
				k.drop(ctx, b)
				close(tellGone)
			case <-ctx.Done():
			}
		})
	}
	return consumer, nil
}

func (k *bindingKeeper) set(b binding, boundAt time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.boundAt[b] = boundAt
}

// subscribed reports whether the named queue is that of a subscription.
func (k *bindingKeeper) subscribed(queue string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for b := range k.boundAt {
		if b.queue.Kind == driver.Durable && k.prefix+b.queue.Name == queue {
			return true
		}
	}
	return false
}

// drop gives up the binding of a lost queue. Its consumer has removed it, but it
// may have been made again since.
func (k *bindingKeeper) drop(ctx context.Context, b binding) {
	k.binding.Lock()
	defer k.binding.Unlock()
	k.mu.Lock()
	delete(k.boundAt, b)
	k.mu.Unlock()
	_ = k.persist(ctx, func(ctx context.Context) error { // a refusal has met the consumer too
		s, err := k.consuming.await(ctx)
		if err == nil {
			err = s.borrow(ctx, func(channel *amqp.Channel) error {
				return channel.QueueUnbind(k.prefix+b.queue.Name, k.prefix+b.topic, topicLayout(k.prefix).exchange, nil)
			})
		}
		if notFound(err) {
			return nil
		}
		return err
	})
}

func (k *bindingKeeper) run(ctx context.Context) {
	k.topology.begin(publishLayout(k.prefix), time.Time{}) // so that the first event need not wait
	for sleep(ctx, bindingTick) == nil {
		k.consuming.ifUp(func(s *session) { k.check(ctx, s) })
	}
}

// check makes the bindings that are due, or all if the topics' exchange may be new.
func (k *bindingKeeper) check(ctx context.Context, s *session) {
	publish := publishLayout(k.prefix)
	missing := notFound(s.borrow(ctx, publish.findExchange))
	if missing {
		k.topology.begin(publish, time.Now())
		_ = k.topology.ensure(ctx, time.Now(), topicLayout(k.prefix)) // or the binds fail, and say why
	}
	k.mu.Lock()
	boundAt := maps.Clone(k.boundAt)
	k.mu.Unlock()
	renewed := 0
	for _, b := range slices.SortedFunc(maps.Keys(boundAt), func(a, b binding) int { return boundAt[a].Compare(boundAt[b]) }) {
		if !missing && !boundAt[b].IsZero() {
			if renewed++; renewed > bindingsPerTick || time.Since(boundAt[b]) < bindingAge {
				return
			}
		}
		k.bind(ctx, s, b)
	}
}

func (k *bindingKeeper) bind(ctx context.Context, s *session, b binding) {
	k.binding.Lock()
	defer k.binding.Unlock()
	k.mu.Lock()
	_, kept := k.boundAt[b]
	k.mu.Unlock()
	if !kept {
		return
	}
	queue := queueLayout(k.prefix, b.queue)
	err := s.borrow(ctx, func(channel *amqp.Channel) error {
		return channel.QueueBind(queue.queue, k.prefix+b.topic, topicLayout(k.prefix).exchange, false, nil)
	})
	var boundAt time.Time
	var trouble error
	switch {
	case err == nil:
		boundAt = time.Now()
	case refused(err):
		trouble = fmt.Errorf("bind %s to the topic %s: %w", b.queue.Name, b.topic, err)
	case notFound(err) && b.queue.Kind != driver.Private: // no consumer does it while paused
		k.topology.begin(queue, time.Now())
	}
	k.set(b, boundAt)
	k.troubles.set(b, trouble)
}
