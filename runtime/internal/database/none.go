package database

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/retrycount"
)

// none is the Database of a node that has only a broker. It remembers nothing.
type none struct{ life *lifecycle.Life }

func (none) Store() (driver.Store, error)                        { return nil, ErrNone }
func (none) Migrate(context.Context) error                       { return nil }
func (none) Join(context.Context, driver.Markers) error          { return nil }
func (none) Health() error                                       { return nil }
func (none) Begin(time.Time) driver.Tx                           { return noTx{} }
func (none) Seen(context.Context, driver.InboxKey) (bool, error) { return false, nil }
func (none) CheckWrites(context.Context, driver.InboxKey) error  { return nil }
func (none) Settings() driver.Settings                           { return &localSettings{} }
func (none) CountsRuns() bool                                    { return false }
func (none) Retries(time.Duration) (*retrycount.Count, error)    { return nil, nil }

func (none) Delay(pause time.Duration) (time.Time, time.Duration) { return time.Time{}, pause }

func (none) StartRelay(publisher *relay.Publisher) relay.Relay { return noOutbox{publisher} }

func (n none) CrashDetector(isolation *crash.Isolation, _ func(func())) crash.Detector {
	return crash.Unrecorded{Isolation: isolation, Go: n.life.Workers.Go}
}

// noOutbox is never given a row: without a database there are no timers, and every
// commit is at least once.
type noOutbox struct{ *relay.Publisher }

func (noOutbox) Dispatch(_ []driver.OutboxRow, done func())          { done() }
func (noOutbox) WakeAt(time.Time)                                    {}
func (noOutbox) AwaitDeletion(string)                                {}
func (noOutbox) SweepSoon()                                          {}
func (noOutbox) Overdue(context.Context) (int, time.Duration, error) { return 0, 0, nil }

type noTx struct{}

func (noTx) Lend(context.Context) driver.Loan                   { return nil }
func (noTx) ReadCommitted()                                     {}
func (noTx) LimitLockWaits(time.Duration)                       {}
func (noTx) Overlap(func())                                     {}
func (noTx) Acquire(context.Context) error                      { return nil }
func (noTx) Waited() time.Duration                              { return 0 }
func (noTx) Commit(context.Context, driver.Changes, bool) error { return nil }
func (noTx) Rollback()                                          {}

// localSettings last as long as their one user does, whose calls take turns.
type localSettings map[string]string

func (s *localSettings) Settings(context.Context, string, string) (map[string]string, error) {
	return *s, nil
}

func (s *localSettings) SwapSetting(_ context.Context, _, name, _, to string) (bool, error) {
	if *s == nil {
		*s = localSettings{}
	}
	(*s)[name] = to
	return true, nil
}
