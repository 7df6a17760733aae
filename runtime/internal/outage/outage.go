// Package outage waits out the absence of a broker or a database, with bounded
// back-off and bounded logs.
package outage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/matsgen/matsgen/runtime/driver"
)

// StoreTimeout bounds the runtime's own statements, so that a connection that
// has gone silent counts as lost.
const StoreTimeout = 20 * time.Second

const (
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
	logInterval  = 30 * time.Second
	// retryWindow is longer than any pause of Retry.
	retryWindow = 2 * longestPause
)

// Retry calls try, with growing pauses, until it returns nil or a Permanent
// error. If ctx ends first, the error wraps both that and the last failure.
func Retry(ctx context.Context, try func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = firstPause, longestPause, 2
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		last = try()
		return struct{}{}, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; last error: %w", ctx.Err(), last)
	}
	return err
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Until returns a context like ctx that also ends with end, so that no wait
// outlasts its owner.
func Until(ctx, end context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(end, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Permanent marks an error that Retry returns at once.
func Permanent(err error) error { return backoff.Permanent(err) }

// A Tracker remembers whether one dependency works. However often that is
// reported, or changes, it logs at most two lines per half minute.
type Tracker struct {
	logger *slog.Logger
	name   string
	cause  atomic.Pointer[error]

	mu       sync.Mutex
	failedAt time.Time
	// writeFailedAt is zero if the latest write worked.
	writeFailedAt time.Time
	loggedAt      time.Time
	loggedAs      bool // whether the latest line told of a failure
}

// NewTracker returns a Tracker, at first healthy, for the named dependency.
func NewTracker(logger *slog.Logger, name string) *Tracker {
	return &Tracker{logger: logger, name: name}
}

// Use calls a store within StoreTimeout, and returns the result. It also reports it,
// unless ctx has ended.
func (t *Tracker) Use(ctx context.Context, use func(context.Context) error) error {
	limited, cancel := driver.WithTimeLimit(ctx, StoreTimeout)
	defer cancel()
	err := use(limited)
	if ctx.Err() != nil {
		return err
	}
	return t.Report(err)
}

// Report records the result of using the dependency, and returns it. To have given
// up waiting for a free connection says nothing either way.
func (t *Tracker) Report(err error) error { return t.report(err, false) }

// ReportWrite is Report for a write that is retried until it works. A database that is
// full or read-only still answers queries, so those do not end such a failure.
func (t *Tracker) ReportWrite(err error) error { return t.report(err, true) }

func (t *Tracker) report(err error, write bool) error {
	if err == nil && t.cause.Load() == nil || errors.Is(err, driver.ErrNotBegun) && !errors.Is(err, driver.ErrUnavailable) {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		if write {
			t.writeFailedAt = time.Time{}
		}
		// That other statements work does not show that a failing one does.
		if errors.Is(t.Err(), driver.ErrRuntimeSQL) && time.Since(t.failedAt) < retryWindow || time.Since(t.writeFailedAt) < retryWindow {
			return nil
		}
		t.cause.Store(nil)
		if t.loggedAs {
			t.loggedAs = false
			t.logger.Info("recovered", "dependency", t.name)
		}
		return nil
	}
	t.cause.Store(new(err))
	if t.failedAt = time.Now(); write {
		t.writeFailedAt = t.failedAt
	}
	if time.Since(t.loggedAt) >= logInterval {
		t.loggedAt, t.loggedAs = time.Now(), true
		t.logger.Warn("unavailable; retrying", "dependency", t.name, "error", err)
	}
	return err
}

// FailedSince reports whether a failure has been reported since the given time.
func (t *Tracker) FailedSince(since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failedAt.After(since)
}

// Err returns the latest result, behind the dependency's name.
func (t *Tracker) Err() error {
	if cause := t.cause.Load(); cause != nil {
		return fmt.Errorf("%s: %w", t.name, *cause)
	}
	return nil
}
