package relay

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A Publisher publishes the messages of one node.
type Publisher struct {
	conn driver.Conn
	// broker hears of the failures that are not one destination's own.
	broker       *outage.Tracker
	destinations *destinations
	// store puts a message in the outbox, and is nil on a node without one.
	store func(driver.Message) error

	// running ends when Stop begins. After that, nothing is tried twice.
	running     context.Context
	stopRunning context.CancelFunc
	inFlight    sync.WaitGroup
}

// NewPublisher returns a Publisher that is ready for use.
func NewPublisher(conn driver.Conn, logger *slog.Logger) *Publisher {
	p := &Publisher{conn: conn, broker: outage.NewTracker(logger, "publishing")}
	p.destinations = &destinations{logger: logger, known: map[destinationKey]*destination{}}
	p.destinations.ready, p.destinations.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	p.running, p.stopRunning = context.WithCancel(context.Background())
	return p
}

// Stop waits, until ctx ends, for publishes that are under way. Whatever it
// gives up on is still in the outbox, or unacknowledged in its queue.
func (p *Publisher) Stop(ctx context.Context) {
	p.stopRunning()
	Wait(ctx, &p.inFlight)
}

// Wait waits for a group until ctx ends, and reports whether it finished.
func Wait(ctx context.Context, group *sync.WaitGroup) bool {
	return await(ctx, func(done func(error)) {
		go func() {
			group.Wait()
			done(nil)
		}()
	}) == nil
}

// Background runs work on a goroutine that Stop waits for.
func (p *Publisher) Background(work func()) { p.inFlight.Go(work) }

// PublishAndForget publishes a message that may be lost, and does not wait for the result.
func (p *Publisher) PublishAndForget(m driver.Message) { p.tryOnce(m, func(error) {}) }

// Deliver publishes messages that no outbox holds, without blocking. It retries
// until Stop, even after a refusal, since an operator can fix that. It calls
// delivered only if the broker has them all. But if there is an outbox, a message for a
// stuck destination moves there, and then no longer takes up its stage's prefetch.
func (p *Publisher) Deliver(messages []driver.Message, delivered func()) {
	var lost atomic.Bool
	p.inFlight.Add(1)
	finishOne := countDown(len(messages), func() {
		if !lost.Load() {
			delivered()
		}
		p.inFlight.Done()
	})
	for _, m := range messages {
		tried := func(err error) {
			if err == nil {
				finishOne()
				return
			}
			go func() {
				if p.retry(m, err) != nil {
					lost.Store(true)
				}
				finishOne()
			}()
		}
		if p.store != nil && p.destinations.stuck(&m) {
			tried(driver.ErrStuck)
		} else {
			p.tryOnce(m, tried)
		}
	}
}

func (p *Publisher) retry(m driver.Message, failure error) error {
	return outage.Retry(p.running, func() error {
		if p.store != nil && isStuck(failure) && p.store(m) == nil {
			return nil
		}
		failure = p.publish(p.running, m)
		return failure
	})
}

// Send publishes a message that no outbox holds, and waits for the broker's
// confirmation. It retries until ctx ends or the broker refuses.
func (p *Publisher) Send(ctx context.Context, m driver.Message) error {
	return outage.Retry(ctx, func() error {
		err := p.publish(ctx, m)
		if errors.Is(err, driver.ErrRefused) {
			return outage.Permanent(err)
		}
		return err
	})
}

func (p *Publisher) tryOnce(m driver.Message, done func(error)) {
	p.start(context.Background(), p.destinations.begin(&m, false), m, done)
}

func (p *Publisher) publish(ctx context.Context, m driver.Message) error {
	return await(ctx, func(done func(error)) { p.start(ctx, p.destinations.begin(&m, false), m, done) })
}

// start publishes m, and records the result before it calls done.
func (p *Publisher) start(ctx context.Context, a attempt, m driver.Message, done func(error)) {
	p.conn.Publish(ctx, m, func(err error) {
		if !isStuck(err) && ctx.Err() == nil {
			_ = p.broker.Report(err)
		}
		p.destinations.end(a, err)
		done(err)
	})
}

// Publish makes one attempt, and waits for its result until ctx ends.
func Publish(ctx context.Context, conn driver.Conn, m driver.Message) error {
	return await(ctx, func(done func(error)) { conn.Publish(ctx, m, done) })
}

func await(ctx context.Context, start func(done func(error))) error {
	result := make(chan error, 1)
	start(func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// countDown returns a function whose nth call calls done. If n is zero, it calls done itself.
func countDown(n int, done func()) func() {
	if n == 0 {
		done()
	}
	var calls atomic.Int64
	return func() {
		if calls.Add(1) == int64(n) {
			done()
		}
	}
}
