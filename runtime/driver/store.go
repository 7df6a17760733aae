package driver

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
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

// A Store is a service's database, with the inbox and the outbox in it. It is
// safe for concurrent use, and may serve several nodes. All times come from the
// caller's clock, and are kept to the millisecond.
//
// A call waits its turn for a connection. Bound it with [WithTimeLimit], which
// leaves that wait out.
type Store interface {
	Waits
	Settings
	SentBlobs

	// DB returns the connection pool.
	DB() *sqlx.DB

	// Migrate creates or upgrades the runtime's tables. Replicas may call it at
	// the same time. When the tables are current it only reads.
	Migrate(ctx context.Context) error

	// Begin returns a transaction that takes a connection only when first used.
	// The database's own idea of when it began is no earlier than notBefore.
	Begin(notBefore time.Time) Tx

	// CheckTx fails unless a transaction of the application's is on the store's database.
	CheckTx(ctx context.Context, tx *sqlx.Tx) error

	// Seen reports whether the inbox holds key.
	Seen(ctx context.Context, key InboxKey) (bool, error)

	// Runs returns what AddRuns has added up for key.
	Runs(ctx context.Context, key InboxKey) (int, error)

	// AddRuns adds delta, which may be negative, to the number of times that a
	// message has been started, durably, and returns the sum.
	AddRuns(ctx context.Context, key InboxKey, delta int, now time.Time) (int, error)

	// Enqueue inserts outbox rows in a Loan, or in the application's own transaction.
	// It skips a row whose id is taken.
	Enqueue(ctx context.Context, tx Querier, rows []OutboxRow) error

	// Claim returns a bounded number, and size, of the outbox rows of a fabric
	// that are due at now, earliest first, and none only when no more are to be
	// had. It postpones each by lease(n), where n counts its earlier claims.
	// Concurrent calls get different rows.
	Claim(ctx context.Context, fabric string, now time.Time, lease func(claims int) time.Duration) ([]OutboxRow, error)

	// ClaimSelected is Claim among the selected rows. It leaves the others as they
	// are, however many they may be.
	ClaimSelected(ctx context.Context, fabric string, selected Selection, now time.Time, lease func(claims int) time.Duration) ([]OutboxRow, error)

	// NextDue returns when the earliest outbox row of a fabric is due, or the zero
	// time if there is none.
	NextDue(ctx context.Context, fabric string) (time.Time, error)

	// Overdue sums up the outbox rows of a fabric that are due at now, and those
	// that are due by horizon and have been claimed more than once.
	Overdue(ctx context.Context, fabric string, now, horizon time.Time) (Overdue, error)

	// Retries counts, by queue, the outbox rows of a fabric that are due by horizon and
	// have the header "mats-attempts" but not "mats-reason".
	Retries(ctx context.Context, fabric string, horizon time.Time) (map[string]int, error)

	// Delete removes outbox rows. Unknown ids are ignored.
	Delete(ctx context.Context, ids []uuid.UUID) error

	// Prune removes a small batch of inbox keys and run counts recorded before
	// the given time, and reports whether more may remain. Concurrent calls wait
	// neither for each other nor for stages, except on a database with a single
	// writer, such as SQLite: there a call with work to do waits its turn.
	Prune(ctx context.Context, before time.Time) (more bool, err error)
}

// A Tx is one transaction. It ends with exactly one call of Commit or Rollback.
type Tx interface {
	// Lend gives application code the use of the transaction, until the loan is
	// ended. Statements are also cancelled when ctx ends. One loan is out at a
	// time.
	Lend(ctx context.Context) Loan

	// ReadCommitted, called before any use, has each statement see the latest commits,
	// whatever the database's default. It is for transactions without application code.
	ReadCommitted()

	// Acquire waits for a connection, so that Commit does not have to.
	Acquire(ctx context.Context) error

	// Waited returns how long the transaction has spent waiting for a connection so
	// far. It may be called at any time.
	Waited() time.Duration

	// Commit writes the changes and commits. Unless the error wraps
	// ErrUnavailable without ErrNotBegun, it means that nothing took effect. A
	// transaction that was never used and has no changes costs no I/O.
	//
	// more says that another transaction is about to begin, which lets the store
	// begin it in the same round trip.
	Commit(ctx context.Context, changes Changes, more bool) error

	// Rollback undoes the transaction, by dropping its connection if need be.
	// It returns promptly even if the borrower is still running.
	Rollback()
}

// A Loan is a transaction in the hands of application code, which can neither
// end it nor keep it. Statements from several goroutines are safe.
type Loan interface {
	Querier

	// End closes the rows and statements left open, and makes every later use
	// fail. It returns the error that spoiled the transaction, if any.
	//
	// On every database, a statement that fails spoils the transaction, even if
	// the borrower ignores the error: later statements and Commit are refused,
	// until a ROLLBACK TO SAVEPOINT succeeds. sql.ErrNoRows is not a failure.
	// If no transaction could be begun, the error wraps ErrNotBegun.
	//
	// If the ctx given to Lend has ended, End returns promptly even if the
	// borrower is still running.
	End() error
}

// Changes are the runtime's own writes in a transaction.
type Changes struct {
	// At is when the inbox keys count as recorded.
	At time.Time
	// Inbox keys that exist already, or stand here twice, fail the commit with
	// ErrDuplicate.
	Inbox  []InboxKey
	Outbox []OutboxRow
}

// Overdue is the outbox rows that are late. It is zero if there are none.
type Overdue struct {
	Rows        int
	EarliestDue time.Time
	MostClaims  int
}

// InboxKey records that a stage has processed a message.
type InboxKey struct {
	// Stage is the stage's id, behind the prefix of its fabric.
	Stage     string
	MessageID uuid.UUID
}

// OutboxRow is a message that has to reach the broker.
type OutboxRow struct {
	// ID is the row's own; two rows may hold the same message.
	ID uuid.UUID
	// Fabric is the sender's prefix. Only nodes that share it claim the row.
	Fabric string
	// Due is when the row may be claimed.
	Due time.Time
	// Message is stored whole, except for its Delay.
	Message Message
}
