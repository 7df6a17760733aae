package sqlstore

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/google/uuid"
)

// A Dialect holds all that differs between databases. Its statements use "?"
// for parameters.
type Dialect struct {
	// Bind is sqlx's name for the database's style of parameter.
	Bind int
	// SingleWriter means that only one transaction can write at a time.
	SingleWriter bool

	// Migrations holds one .sql file for each version, named to sort in order.
	// Each records its version in mats_schema.
	Migrations fs.FS
	// HasSchema selects whether mats_schema exists.
	HasSchema string
	// BeginMigration begins a transaction that excludes other migrations.
	BeginMigration string

	// Begin begins a transaction for application code.
	Begin string
	// Verify fails if the transaction that Begin began has ended.
	Verify string
	// Pipeline, if set, commits in one round trip and takes the place of Verify.
	// It reports whether it has begun the next transaction. An error that leaves
	// the outcome open wraps driver.ErrUnavailable, and one for a duplicate inbox
	// key wraps driver.ErrDuplicate.
	Pipeline func(context.Context, *sql.Conn, Commit) (chained bool, err error)

	// BeginChore begins a transaction that claims, deletes or prunes. Losing one
	// in a crash does no harm.
	BeginChore string
	// ForUpdate ends a SELECT that locks its rows.
	ForUpdate string
	// SkipLocked ends a SELECT that locks its rows and passes over locked ones.
	SkipLocked string
	// Prune deletes a limited number of rows older than a time, its parameters
	// being the time and the limit. %[1]s stands for the table.
	Prune string
	// AddRuns takes a message id, a stage, a delta and a time, and selects the sum.
	AddRuns string
	// Replan goes before the arguments of a query whose plan must not be cached.
	Replan []any

	// ID turns an id into an argument.
	ID func(uuid.UUID) any
	// AnyID returns the condition that the column "id" is one of ids.
	AnyID func(ids []uuid.UUID) (condition string, args []any)

	// Classify returns driver.ErrConflict, driver.ErrUnavailable or nil.
	Classify func(error) error
	// IsDuplicate reports a violation of a unique key.
	IsDuplicate func(error) bool
}

// AddRunsOnConflict is AddRuns for databases that have ON CONFLICT and RETURNING.
const AddRunsOnConflict = `INSERT INTO mats_runs (message_id, stage, runs, recorded_at) VALUES (?, ?, ?, ?)
	ON CONFLICT (message_id, stage) DO UPDATE SET runs = mats_runs.runs + excluded.runs, recorded_at = excluded.recorded_at
	RETURNING runs`
