// Package relay gets messages to the broker: at once from memory, and later
// from the outbox if that fails. It also keeps the runtime's tables small.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// StoreTimeout bounds the runtime's own statements, so that a connection that
// has gone silent counts as lost.
const StoreTimeout = 20 * time.Second

// Config is what a Relay works with.
type Config struct {
	Conn driver.Conn
	// Store is nil on a node without a database.
	Store driver.Store
	// Database hears of the result of every use of Store.
	Database *outage.Tracker
	Fabric   string
	Logger   *slog.Logger
	Clock    driver.Clock
	// Blobs may be nil.
	Blobs driver.Blobs
}

// A Relay publishes for one node.
type Relay struct {
	Config
	// publishing hears of the failures that are not one destination's own.
	publishing   *outage.Tracker
	destinations *destinations

	// running ends when Stop begins. After that, nothing is tried twice.
	running     context.Context
	stopRunning context.CancelFunc
	chores      sync.WaitGroup
	unsettled   sync.WaitGroup

	nudges    chan struct{}
	alarm     alarm
	confirmed confirmedRows
}

// Start returns a running Relay.
func Start(config Config) *Relay {
	r := &Relay{
		Config:       config,
		publishing:   outage.NewTracker(config.Logger, "publishing"),
		destinations: newDestinations(config.Logger),
		nudges:       make(chan struct{}, 1),
		alarm:        alarm{rung: make(chan struct{}, 1)},
		confirmed:    confirmedRows{waiting: make(chan struct{}, 1)},
	}
	r.running, r.stopRunning = context.WithCancel(context.Background())
	r.chores.Go(r.sweepAsideForever)
	if r.Store != nil {
		r.chores.Go(r.sweepForever)
		r.chores.Go(r.sweepOlderForever)
		r.chores.Go(r.deleteForever)
		r.chores.Go(func() { r.pruneForever(r.pruneInbox) })
	}
	if r.Blobs != nil {
		r.chores.Go(func() { r.pruneForever(r.pruneBlobs) })
	}
	return r
}

// Stop waits, until ctx ends, for publishes that are under way. Whatever it
// gives up on is still in the outbox, or unacknowledged in its queue.
func (r *Relay) Stop(ctx context.Context) {
	r.stopRunning()
	r.alarm.clear()
	if Wait(ctx, &r.chores) && Wait(ctx, &r.unsettled) && r.Store != nil {
		r.deleteConfirmed(ctx)
	}
}

// Wait waits for a group until ctx ends, and reports whether it finished.
func Wait(ctx context.Context, group *sync.WaitGroup) bool {
	finished := make(chan struct{})
	go func() {
		group.Wait()
		close(finished)
	}()
	select {
	case <-finished:
		return true
	case <-ctx.Done():
		return false
	}
}

// Background runs work on a goroutine that Stop waits for.
func (r *Relay) Background(work func()) { r.unsettled.Go(work) }

// start publishes m, and records the result before it calls done.
func (r *Relay) start(ctx context.Context, a attempt, m driver.Message, done func(error)) {
	r.Conn.Publish(ctx, m, func(err error) {
		if !isStuck(err) && ctx.Err() == nil {
			_ = r.publishing.Report(err)
		}
		r.destinations.end(a, err)
		done(err)
	})
}

// Cast publishes a message that may be lost, and does not wait for the result.
func (r *Relay) Cast(m driver.Message) {
	r.start(context.Background(), r.destinations.begin(&m, false), m, func(error) {})
}

// Dispatch publishes committed rows without blocking. It calls done when each is
// confirmed or left to the sweeper, which holds a stage to the broker's pace. It
// waits only briefly for a destination that does not answer, since the stage's
// messages for others would wait too.
func (r *Relay) Dispatch(rows []driver.OutboxRow, done func()) {
	if len(rows) == 0 {
		done()
		return
	}
	finish := sync.OnceFunc(done)
	r.unsettled.Add(1)
	patience := time.AfterFunc(ackPatience, finish)
	settle := countDown(len(rows), func() {
		patience.Stop()
		finish()
		r.unsettled.Done()
	})
	for _, row := range rows {
		a := r.destinations.begin(&row.Message, false)
		awaited := !a.stuck && !a.stalled
		r.publishRow(a, row, func() {
			if awaited {
				settle()
			}
		})
		if !awaited {
			settle()
		}
	}
}

// publishRow has the row deleted once it is confirmed. Stop waits for that, unless
// the destination is stuck.
func (r *Relay) publishRow(a attempt, row driver.OutboxRow, done func()) {
	if !a.stuck {
		r.unsettled.Add(1)
	}
	id := row.ID
	r.start(context.Background(), a, row.Message, func(err error) {
		if err == nil {
			r.confirmed.add(id)
		}
		done()
		if !a.stuck {
			r.unsettled.Done()
		}
	})
}

// Deliver publishes messages that no outbox holds, without blocking. It retries
// until Stop, and calls delivered only if all are safe.
func (r *Relay) Deliver(messages []driver.Message, delivered func()) {
	if len(messages) == 0 {
		delivered()
		return
	}
	var lost atomic.Bool
	r.unsettled.Add(1)
	settle := countDown(len(messages), func() {
		if !lost.Load() {
			delivered()
		}
		r.unsettled.Done()
	})
	for _, m := range messages {
		first := func(err error) {
			if err == nil {
				settle()
				return
			}
			go func() {
				if r.redeliver(m, err) != nil {
					lost.Store(true)
				}
				settle()
			}()
		}
		if r.Store != nil && r.destinations.stuck(&m) {
			first(driver.ErrStuck)
		} else {
			r.start(context.Background(), r.destinations.begin(&m, false), m, first)
		}
	}
}

// redeliver follows a failed publish. A message for a stuck destination moves to
// the outbox if there is one, so that it no longer takes up its stage's prefetch.
// Otherwise even a refusal is tried again, since an operator can mend it.
func (r *Relay) redeliver(m driver.Message, failure error) error {
	row := driver.OutboxRow{ID: uuid.Must(uuid.NewV7()), Fabric: r.Fabric, Due: r.Clock.Now().Add(m.Delay), Message: m}
	return outage.Retry(r.running, func() error {
		if r.Store != nil && isStuck(failure) && r.useStore(r.running, func(ctx context.Context) error {
			return r.Store.Begin(time.Time{}).Commit(ctx, driver.Changes{Outbox: []driver.OutboxRow{row}}, false)
		}) {
			return nil
		}
		failure = r.publish(r.running, m)
		return failure
	})
}

// Send publishes a message that no outbox holds, and waits for the broker's
// confirmation. It retries until ctx ends or the broker refuses.
func (r *Relay) Send(ctx context.Context, m driver.Message) error {
	return outage.Retry(ctx, func() error {
		err := r.publish(ctx, m)
		if errors.Is(err, driver.ErrRefused) {
			return outage.Permanent(err)
		}
		return err
	})
}

func (r *Relay) publish(ctx context.Context, m driver.Message) error {
	return await(ctx, func(done func(error)) { r.start(ctx, r.destinations.begin(&m, false), m, done) })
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

// countDown returns a function whose nth call calls done.
func countDown(n int, done func()) func() {
	var calls atomic.Int64
	return func() {
		if calls.Add(1) == int64(n) {
			done()
		}
	}
}

// pause waits for d, and reports whether the Relay is still running.
func (r *Relay) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.running.Done():
		return false
	}
}

// useStore runs one statement of housekeeping, and reports whether it worked.
func (r *Relay) useStore(ctx context.Context, use func(context.Context) error) bool {
	limited, cancel := driver.WithTimeLimit(ctx, StoreTimeout)
	defer cancel()
	err := use(limited)
	if ctx.Err() == nil {
		_ = r.Database.Report(err)
	}
	return err == nil
}
