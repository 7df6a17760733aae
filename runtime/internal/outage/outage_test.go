package outage

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

var errAway = errors.New("it is away")

func TestRetryBacksOffWithinBoundsUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var longest time.Duration
		last := time.Now()
		err := Retry(ctx, func() error {
			longest, last = max(longest, time.Since(last)), time.Now()
			return errAway
		})
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errAway) {
			t.Errorf("got %v, want both the context's error and the last failure", err)
		}
		if longest < longestPause || longest >= retryWindow {
			t.Errorf("the longest pause was %v", longest)
		}
	})
}

func TestRetryEndsAtASuccessOrAPermanentError(t *testing.T) {
	for third, want := range map[error]error{nil: nil, Permanent(driver.ErrRefused): driver.ErrRefused} {
		synctest.Test(t, func(t *testing.T) {
			results, tries := []error{errAway, errAway, third}, 0
			err := Retry(t.Context(), func() error { tries++; return results[tries-1] })
			if !errors.Is(err, want) || tries != 3 {
				t.Errorf("got %v after %d tries, want %v", err, tries, want)
			}
		})
	}
}

func TestSleepUnderUntilEndsWithEitherContext(t *testing.T) {
	for _, c := range []struct{ own, owners, want time.Duration }{
		{time.Second, time.Hour, time.Second},
		{time.Hour, time.Second, time.Second},
		{time.Hour, time.Hour, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			own, cancelOwn := context.WithTimeout(t.Context(), c.own)
			defer cancelOwn()
			owners, cancelOwners := context.WithTimeout(t.Context(), c.owners)
			defer cancelOwners()
			ctx, cancel := Until(own, owners)
			defer cancel()
			began := time.Now()
			if whole := Sleep(ctx, time.Minute); time.Since(began) != c.want || whole != (c.want == time.Minute) {
				t.Errorf("%+v: Sleep returned %v after %v", c, whole, time.Since(began))
			}
		})
	}
}

func TestWhichResultsChangeATrackersHealth(t *testing.T) {
	type step func(*Tracker)
	read := func(err error) step { return func(t *Tracker) { _ = t.Report(err) } }
	write := func(err error) step { return func(t *Tracker) { _ = t.ReportWrite(err) } }
	wait := func(*Tracker) { time.Sleep(retryWindow) }
	for name, c := range map[string]struct {
		steps []step
		want  error
	}{
		"nothing":                          {nil, nil},
		"a failure":                        {[]step{read(errAway), wait}, errAway},
		"a recovery":                       {[]step{read(errAway), read(nil)}, nil},
		"a busy pool":                      {[]step{read(driver.ErrNotBegun)}, nil},
		"a busy pool in an outage":         {[]step{read(errAway), read(driver.ErrNotBegun)}, errAway},
		"no connection":                    {[]step{read(errors.Join(driver.ErrNotBegun, driver.ErrUnavailable))}, driver.ErrUnavailable},
		"a read after a failed write":      {[]step{write(errAway), read(nil)}, errAway},
		"a write after a failed write":     {[]step{write(errAway), write(nil)}, nil},
		"a write that is tried no more":    {[]step{write(errAway), wait, read(nil)}, nil},
		"other SQL after the runtime's":    {[]step{read(driver.ErrRuntimeSQL), read(nil)}, driver.ErrRuntimeSQL},
		"the runtime's SQL, tried no more": {[]step{read(driver.ErrRuntimeSQL), wait, read(nil)}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			tracker := NewTracker(slog.New(slog.DiscardHandler), "database")
			for _, step := range c.steps {
				step(tracker)
			}
			if err := tracker.Err(); !errors.Is(err, c.want) || err != nil && !strings.HasPrefix(err.Error(), "database: ") {
				t.Errorf("after %s the health is %v, want %v", name, err, c.want)
			}
		})
	}
}

func TestAFlappingDependencyLogsTwoLinesPerInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		tracker, began := NewTracker(slog.New(slog.NewTextHandler(&log, nil)), "broker"), time.Now()
		for ; time.Since(began) < 3*logInterval; time.Sleep(time.Second) {
			_, _ = tracker.Report(errAway), tracker.Report(nil)
		}
		if strings.Count(log.String(), "unavailable") != 3 || strings.Count(log.String(), "recovered") != 3 {
			t.Errorf("the log is:\n%s", &log)
		}
		if !tracker.FailedSince(began) || tracker.FailedSince(time.Now()) {
			t.Error("FailedSince does not go by the latest failure")
		}
	})
}

func TestUseBlamesASilentStoreButNotACallerThatGaveUp(t *testing.T) {
	for callersLimit, want := range map[time.Duration]error{time.Hour: context.DeadlineExceeded, time.Second: nil} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), callersLimit)
			defer cancel()
			tracker, began := NewTracker(slog.New(slog.DiscardHandler), "database"), time.Now()
			err := tracker.Use(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
			if err == nil || time.Since(began) != min(callersLimit, StoreTimeout) || !errors.Is(tracker.Err(), want) {
				t.Errorf("within %v it gave %v after %v, and the health is %v", callersLimit, err, time.Since(began), tracker.Err())
			}
		})
	}
}
