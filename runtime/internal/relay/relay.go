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
	publishing *outage.Tracker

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
		Config:     config,
		publishing: outage.NewTracker(config.Logger, "publishing"),
		nudges:     make(chan struct{}, 1),
		alarm:      alarm{rung: make(chan struct{}, 1)},
		confirmed:  confirmedRows{waiting: make(chan struct{}, 1)},
	}
	r.running, r.stopRunning = context.WithCancel(context.Background())
	if r.Store != nil {
		r.chores.Go(r.sweepForever)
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

// Cast publishes a message that may be lost, and does not wait for the result.
func (r *Relay) Cast(m driver.Message) {
	r.Conn.Publish(context.Background(), m, func(err error) { _ = r.publishing.Report(err) })
}

// Dispatch publishes committed rows without blocking, and calls done when each
// is either confirmed or left to the sweeper.
func (r *Relay) Dispatch(rows []driver.OutboxRow, done func(confirmed int)) {
	settle := r.countDown(len(rows), done)
	for _, row := range rows {
		id := row.ID
		r.Conn.Publish(context.Background(), row.Message, func(err error) {
			if r.publishing.Report(err) == nil {
				r.confirmed.add(id)
			}
			settle(err == nil)
		})
	}
}

// Deliver publishes messages that no outbox holds, without blocking. It retries
// until Stop, and calls delivered only if all were confirmed.
func (r *Relay) Deliver(messages []driver.Message, delivered func()) {
	settle := r.countDown(len(messages), func(confirmed int) {
		if confirmed == len(messages) {
			delivered()
		}
	})
	for _, m := range messages {
		r.Conn.Publish(context.Background(), m, func(err error) {
			if r.publishing.Report(err) == nil {
				settle(true)
				return
			}
			// Even a refusal is tried again, since an operator can mend it.
			go func() { settle(outage.Retry(r.running, func() error { return r.publish(r.running, m) }) == nil) }()
		})
	}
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
	err := Publish(ctx, r.Conn, m)
	if ctx.Err() == nil {
		_ = r.publishing.Report(err)
	}
	return err
}

// Publish makes one attempt, and waits for its result until ctx ends.
func Publish(ctx context.Context, conn driver.Conn, m driver.Message) error {
	result := make(chan error, 1)
	conn.Publish(ctx, m, func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// countDown returns a function whose nth call calls done with the number of
// successes. Stop waits for that.
func (r *Relay) countDown(n int, done func(successes int)) func(success bool) {
	if n == 0 {
		done(0)
		return nil
	}
	r.unsettled.Add(1)
	var count struct{ settled, successes atomic.Int64 }
	return func(success bool) {
		if success {
			count.successes.Add(1)
		}
		if count.settled.Add(1) == int64(n) {
			done(int(count.successes.Load()))
			r.unsettled.Done()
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
	limited, cancel := context.WithTimeout(ctx, StoreTimeout)
	defer cancel()
	err := use(limited)
	if ctx.Err() == nil {
		_ = r.Database.Report(err)
	}
	return err == nil
}
