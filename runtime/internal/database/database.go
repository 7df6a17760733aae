// Package database holds all that a node does differently when it has no database, as two
// implementations of one interface.
package database

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/retrycount"
)

// ErrNone completes a sentence whose subject is what the application asked for.
var ErrNone = errors.New("needs a database: set Config.Store")

// A Database is a node's store, or the lack of one.
type Database interface {
	// Store is for the features that cannot do without one. It fails only with ErrNone.
	Store() (driver.Store, error)

	// Migrate creates or upgrades the runtime's tables. It waits out an outage.
	Migrate(ctx context.Context) error
	// Join refuses a node that would send another system's rows to the wrong broker, and
	// answers such checks of other nodes until this one closes.
	Join(ctx context.Context, broker driver.Markers) error
	// Health returns what is wrong with the database or with the node's right to its rows.
	Health() error

	// Begin returns a transaction that takes a connection only when it is first used.
	// Without a database, it lends nil, and commits nothing.
	Begin(notBefore time.Time) driver.Tx
	// Seen reports whether the inbox holds a key.
	Seen(ctx context.Context, key driver.InboxKey) (bool, error)
	// CheckWrites makes a write that changes nothing, to learn whether writes work.
	CheckWrites(ctx context.Context, key driver.InboxKey) error
	// Settings returns where the replicas keep the values that they agree on.
	Settings() driver.Settings

	// StartRelay adds the outbox, if there is one, to the node's publisher.
	StartRelay(publisher *relay.Publisher) relay.Relay

	// CrashDetector returns the best means of finding a message that kills the process.
	// Its goroutines for bookkeeping are started with background.
	CrashDetector(isolation *crash.Isolation, background func(func())) crash.Detector
	// CountsRuns reports whether that detector can do without the broker's count of returns.
	CountsRuns() bool

	// Delay says how a retry waits: in the outbox until due, or for so long in the broker.
	// One of the two is zero.
	Delay(pause time.Duration) (due time.Time, inBroker time.Duration)
	// Retries counts those in the outbox, which wait for longest at most. It is nil if
	// retries wait in the broker.
	Retries(longest time.Duration) (*retrycount.Count, error)
}

// Config is what a Database works with.
type Config struct {
	// Store is nil on a node without a database.
	Store  driver.Store
	Prefix string
	Clock  driver.Clock
	Logger *slog.Logger
	Life   *lifecycle.Life
	// Tracker hears of the result of every use of Store.
	Tracker *outage.Tracker
	// LocalStage is as for [relay.OutboxConfig].
	LocalStage func(driver.Queue) func(driver.Delivery) bool
}

// New does no I/O.
func New(config Config) Database {
	if config.Store == nil {
		return none{config.Life}
	}
	return &sqlDatabase{config: config, tenancy: outage.NewTracker(config.Logger, "prefix")}
}
