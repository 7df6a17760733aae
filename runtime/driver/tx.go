package driver

import (
	"context"
	"database/sql"
	"time"

	"github.com/jmoiron/sqlx"
)

// Transactions begins the transactions in which stages run.
type Transactions interface {
	// Begin returns a transaction that takes a connection only when first used.
	// The database's own idea of when it began is no earlier than notBefore.
	Begin(notBefore time.Time) Tx

	// CheckTx fails unless a transaction of the application's is on the store's database.
	CheckTx(ctx context.Context, tx CallersTx) error
}

// A CallersTx is a transaction that the application owns, such as a *sqlx.Tx.
type CallersTx interface {
	Querier
	Rollback() error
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

	// LimitLockWaits, called before any use, has a wait of more than d for another's lock fail
	// the transaction for good, with ErrConflict. 0 is no limit. A store may ignore it if its
	// database finds a deadlock at once.
	LimitLockWaits(d time.Duration)

	// Overlap, called before Commit, lets that call beginNext to have the next transaction begun
	// at once, if there is more. The two can then share a round trip.
	Overlap(beginNext func())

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

// Querier runs statements. It has the context methods of *sqlx.Tx, and so
// satisfies sqlx.ExtContext and the DBTX interface that sqlc generates.
type Querier interface {
	sqlx.ExtContext
	GetContext(ctx context.Context, dest any, query string, args ...any) error
	SelectContext(ctx context.Context, dest any, query string, args ...any) error
	NamedExecContext(ctx context.Context, query string, arg any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}
