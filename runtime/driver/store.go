package driver

import (
	"context"
	"errors"

	"github.com/jmoiron/sqlx"
)

// Errors of a Store and of its transactions wrap one of these where it applies.
var (
	// ErrDuplicate means that an inbox key was there already.
	ErrDuplicate = errors.New("message was already processed")
	// ErrConflict means that the transaction lost to another one, in a deadlock
	// for instance, and may well succeed if it runs again.
	ErrConflict = errors.New("transaction conflict")
	// ErrUnavailable means that the database is away, or cannot take writes for
	// now. From Commit it leaves open whether the transaction took effect.
	ErrUnavailable = errors.New("database unavailable")
	// ErrNotBegun means that nothing was sent, for want of a connection. It comes with
	// ErrUnavailable if none could be made. If a context ended while all were in use,
	// it comes with that context's error, ErrConflict and ErrRuntimeSQL.
	ErrNotBegun = errors.New("no transaction was begun")
	// ErrRuntimeSQL means that one of the runtime's own statements in a Tx failed for
	// a reason that is no message's doing, such as a missing table, a revoked grant
	// or a conflict over the runtime's rows. It may come with one of those above.
	ErrRuntimeSQL = errors.New("the runtime's own SQL failed")
)

// A Store is the runtime's side of a service's [Database]. It has every role, and
// code that needs fewer asks only for those. It is safe for concurrent use, and may
// serve several nodes. All times come from the caller's clock, and are kept to the
// millisecond.
//
// A call waits its turn for a connection. Bound it with [WithTimeLimit], which
// leaves that wait out.
type Store interface {
	Transactions
	Inbox
	Outbox
	Runs
	Waits
	Keys
	Latest
	Waiting
	Settings
	SentBlobs

	// DB returns the connection pool.
	DB() *sqlx.DB

	// Migrate creates or upgrades the runtime's tables. Replicas may call it at
	// the same time. When the tables are current it only reads.
	Migrate(ctx context.Context) error
}

// A Database is what an application gives to a node, such as a *postgres.Store. It
// holds a [Store], and keeps that store's methods out of the application's way.
type Database interface {
	// DB returns the connection pool.
	DB() *sqlx.DB

	store() Store
}

// NewDatabase lets a node use a store of your own, or one that wraps another.
func NewDatabase(store Store) Database { return &database{store} }

// StoreOf returns the store in a database, or nil for a nil one.
func StoreOf(db Database) Store {
	if db == nil {
		return nil
	}
	return db.store()
}

type database struct{ inner Store }

func (d *database) DB() *sqlx.DB { return d.inner.DB() }
func (d *database) store() Store { return d.inner }

// Settings keeps the few named values that the replicas of a service agree on.
// Each fabric has its own. Names hold up to 400 bytes, and values a few KiB. Both
// are UTF-8 without NUL, and are compared byte by byte.
type Settings interface {
	// Settings returns the values whose names start with namePrefix, by whole name.
	Settings(ctx context.Context, fabric, namePrefix string) (map[string]string, error)

	// SwapSetting changes a value from one text to another, atomically and durably,
	// and reports whether it had the first. The empty text stands for no value.
	SwapSetting(ctx context.Context, fabric, name, from, to string) (swapped bool, err error)
}
