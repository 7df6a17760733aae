package rabbit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// minQueueAge is how old a quorum queue must be to survive a broker's crash.
	// Losses were seen up to half a second.
	minQueueAge = 1500 * time.Millisecond
	// successorDelay is how long a deleted quorum queue stays missing. RabbitMQ 3.10 looks for it
	// again after 30 ms, and if there is a new one, leaves its consumers uncancelled and unserved.
	successorDelay = 100 * time.Millisecond
	// freshFor is how long Declare and Consume rely on an earlier declaration.
	freshFor = time.Minute
)

// topology declares queues, and remembers which are safe to use.
type topology struct {
	conn               *conn
	bindings           *bindings
	sawPublishExchange atomic.Bool

	mu       sync.Mutex
	declared map[declarationKey]*declaration
}

// A declarationKey includes the kind, so that the broker sees and refuses a queue that
// exists as another kind.
type declarationKey struct {
	queue string
	kind  driver.QueueKind
}

// A declaration is one attempt, shared by all who need the queue.
type declaration struct {
	done chan struct{}
	err  error     // set before done closes
	at   time.Time // likewise
}

func (d *declaration) stale(since time.Time) bool {
	select {
	case <-d.done:
		return d.err != nil || d.at.Before(since)
	default:
		return false
	}
}

// ensure makes one attempt to have the layouts ready for use, all at once. It
// skips those that were found ready at or after since.
func (t *topology) ensure(ctx context.Context, since time.Time, layouts ...layout) error {
	attempts := make([]*declaration, len(layouts))
	for i, each := range layouts {
		attempts[i] = t.begin(each, since)
	}
	for i, d := range attempts {
		var err error
		select {
		case <-d.done:
			err = d.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return fmt.Errorf("declare %s: %w", layouts[i], err)
		}
	}
	return nil
}

func (t *topology) begin(l layout, since time.Time) *declaration {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := declarationKey{l.queue, l.kind}
	earlier := t.declared[id]
	if earlier != nil && !earlier.stale(since) {
		return earlier
	}
	d := &declaration{done: make(chan struct{})}
	finish := func(err error) {
		d.err, d.at = err, time.Now()
		close(d.done)
	}
	// A queue that the broker refuses does not count as deleted, or events would wait for good, on every topic.
	again := earlier != nil && !refused(earlier.err)
	if t.conn.spawn(func(ctx context.Context) { finish(t.declare(ctx, l, again)) }) {
		t.declared[id] = d
	} else {
		finish(errClosed)
	}
	return d
}

func (t *topology) declare(ctx context.Context, l layout, again bool) error {
	s, err := t.conn.consuming.session()
	if err != nil {
		return err
	}
	if l.kind == publishExchange {
		return t.declarePublishExchange(ctx, s, l)
	}
	if l.kind == driver.PlainInput {
		return t.declareJSON(ctx, s)
	}
	if again && l.kind == driver.Durable && l.queue != "" {
		if err := t.prepareSuccessor(ctx, s, l.queue); err != nil {
			return err
		}
	}
	if l.queue != "" {
		if err := t.declareQueue(ctx, s, l); err != nil || l.kind == driver.Private {
			return err
		}
	}
	return s.withChannel(ctx, func(channel *amqp.Channel) error {
		err := l.declareExchange(channel)
		if err != nil || l.queue == "" {
			return err
		}
		return channel.QueueBind(l.queue, l.queue, l.exchange, false, l.bindingArgs)
	})
}

// prepareSuccessor returns once a new quorum queue can be made, if the old one is gone.
func (t *topology) prepareSuccessor(ctx context.Context, s *session, queue string) error {
	err := s.withChannel(ctx, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	if !notFound(err) {
		return err
	}
	if _, subscribed := t.bindings.subscription(queue); subscribed {
		if err := t.holdEvents(ctx, s); err != nil {
			return err
		}
	}
	return sleep(ctx, successorDelay)
}

// declareQueue returns once the queue can be trusted.
func (t *topology) declareQueue(ctx context.Context, s *session, l layout) error {
	var found amqp.Queue
	err := s.withChannel(ctx, func(channel *amqp.Channel) (err error) {
		found, err = channel.QueueDeclare(l.queue, true, false, false, false, l.args)
		return err
	})
	// No node uses a young quorum queue, so one in use is old enough.
	if err != nil || l.kind != driver.Durable || found.Consumers > 0 || found.Messages > 0 {
		return err
	}
	// Events are held back meanwhile, but another conn may be about to end an earlier hold,
	// and so this one too. A young queue is then a safer place for them than none.
	if b, subscribed := t.bindings.subscription(l.queue); subscribed {
		t.bindings.renew(ctx, s, b)
	}
	return sleep(ctx, minQueueAge)
}

// deletePrivate is for Close, when no declaration is running. A queue that it
// misses expires by itself.
func (t *topology) deletePrivate(ctx context.Context, s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, d := range t.declared {
		// After a failure, the name may belong to a durable queue.
		if id.kind == driver.Private && d.err == nil {
			_ = s.withChannel(ctx, func(channel *amqp.Channel) error {
				_, err := channel.QueueDelete(id.queue, false, false, false)
				return err
			})
		}
	}
}
