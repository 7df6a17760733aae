package sqlstore

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
)

// A Dialect holds all that differs between databases. Its statements use "?"
// for parameters.
type Dialect struct {
	// Bind is sqlx's name for the database's style of parameter.
	Bind int
	// SingleWriter means that only one transaction can write at a time.
	SingleWriter bool
	// Syntax says how the application's statements quote and comment.
	Syntax Syntax

	// Migrations holds one .sql file for each version, named to sort in order.
	// Each records its version in mats_schema, negated if it only adds what older
	// builds can ignore. Statements end with ";\n".
	Migrations fs.FS
	// Locate finds the schema that has the runtime's tables, or is to get them.
	Locate func(context.Context, *sqlx.Conn) (Site, error)
	// Identity selects a text that tells the database from all others, its copies too.
	Identity string
	// UseSchema, if set, has a migration work in the schema that %s stands for.
	UseSchema string
	// HasSchema selects whether mats_schema exists, after UseSchema.
	HasSchema string
	// Created, if set, follows the migrations that began with no tables.
	Created string
	// BeginMigration begins a transaction that excludes other migrations. Without
	// it, every statement of a migration must be safe to repeat.
	BeginMigration []string

	// Begin, Commit and Rollback control a transaction for application code. In
	// them, SessionName stands for a name that no other connection has.
	Begin            string
	Commit, Rollback []string
	// BeginReadCommitted, if set, is Begin for Tx.ReadCommitted. It is needed where
	// a higher level fails a locking read of a row that has changed.
	BeginReadCommitted string
	// Verify fails if the transaction has ended, where Commit would not.
	Verify []string
	// Interrupt is for a server that goes on with a statement, and keeps its locks,
	// after the connection is closed. It stops the one that starts with tag.
	Interrupt func(ctx context.Context, db *sqlx.DB, tag string) error
	// Pipeline, if set, commits in one round trip and takes the place of Commit.
	// It reports whether it has begun the next transaction. An error that leaves
	// the outcome open wraps driver.ErrUnavailable, and one for a duplicate inbox
	// key wraps driver.ErrDuplicate. That of the COMMIT itself goes through AtCommit.
	Pipeline func(context.Context, *sql.Conn, Commit) (chained bool, err error)

	// ExecAfter, if set, sends the statements that begin a transaction in the same
	// round trip as the application's first, provided that CanFollow its arguments.
	ExecAfter func(ctx context.Context, conn *sql.Conn, opening []string, query string, args []any) (sql.Result, error)
	CanFollow func(args []any) bool

	// BeginOwn begins a durable transaction in which each statement sees the latest
	// commits, whatever the database's default.
	BeginOwn []string
	// BeginChore begins a transaction that claims, deletes or prunes. Losing one
	// in a crash does no harm.
	BeginChore []string
	// SelectDue and UpdateOutbox, if set, replace the start of those statements,
	// up to the table. SelectDue selects a row's id, claims and size.
	SelectDue, UpdateOutbox string
	// DeleteOutbox, if set, returns the statement that deletes outbox rows.
	DeleteOutbox func(ids []uuid.UUID) string
	// ForUpdate ends a SELECT that locks its rows.
	ForUpdate string
	// NoWait is set where ForUpdate also locks the gap in which it finds no row. It
	// ends a SELECT that locks its rows, and fails if one is locked already.
	NoWait string
	// SkipLocked ends a SELECT that locks its rows and passes over locked ones.
	SkipLocked string
	// Prune deletes a limited number of rows older than a time, its parameters
	// being the time and the limit. %[1]s stands for the table.
	Prune string
	// AddRuns follows the INSERT of a run count, and adds it to one that exists.
	AddRuns string
	// SkipTaken follows an INSERT, and leaves out the rows whose "id" is taken.
	SkipTaken string
	// Replan goes before the arguments of a query whose plan must not be cached.
	Replan []any
	// Insert, if set, runs the INSERTs into the inbox and the outbox.
	Insert func(ctx context.Context, to Execer, statement string, args []any) error

	// ID turns an id into an argument.
	ID func(uuid.UUID) any
	// AnyID returns the condition that the column "id" is one of ids.
	AnyID func(ids []uuid.UUID) (condition string, args []any)

	// Classify returns driver.ErrConflict, driver.ErrUnavailable or nil.
	Classify func(error) error
	// Explain, if set, adds the remedy to an error that the database's text leaves obscure.
	Explain func(error) error
	// IsDuplicate reports a violation of a unique key.
	IsDuplicate func(error) bool
	// IsBadValue reports an argument that the database cannot hold.
	IsBadValue func(error) bool
}

// SessionName is a placeholder in a Dialect's Begin, Commit and Rollback.
const SessionName = "{session}"

// AddRunsOnConflict is AddRuns for databases that have ON CONFLICT.
const AddRunsOnConflict = `ON CONFLICT (message_id, stage)
	DO UPDATE SET runs = mats_runs.runs + excluded.runs, recorded_at = excluded.recorded_at`

// SkipTakenOnConflict is SkipTaken for those too.
const SkipTakenOnConflict = " ON CONFLICT (id) DO NOTHING"

// BinaryID is ID for databases that keep an id as 16 bytes.
func BinaryID(id uuid.UUID) any { return id[:] }

// AnyBinaryID is the AnyID that goes with BinaryID.
func AnyBinaryID(ids []uuid.UUID) (condition string, args []any) {
	args = make([]any, len(ids))
	for i, id := range ids {
		args[i] = BinaryID(id)
	}
	return "id IN " + parameters(len(ids)), args
}
