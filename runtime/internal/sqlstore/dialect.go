package sqlstore

import (
	"context"
	"io/fs"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// A Dialect holds all that differs between databases. Its statements use "?"
// for parameters.
type Dialect struct {
	Pool      sqlpool.Dialect
	Tx        sqltx.Dialect
	Schema    Schema
	Arguments Arguments
	SQL       SQL
	Keys      KeySQL
}

// Schema says how to find, create and upgrade the runtime's tables.
type Schema struct {
	// Migrations holds one .sql file for each version, named to sort in order.
	// Each records its version in mats_schema, negated if it only adds what older
	// builds can ignore. Statements end with ";\n".
	Migrations fs.FS
	// Locate finds the schema that has the runtime's tables, or is to get them.
	Locate func(context.Context, *sqlx.Conn) (Site, error)
	// Identity selects a text that tells the database from all others, its copies too.
	Identity string
	// Begin begins a transaction that excludes other migrations. Without it, every
	// statement of a migration must be safe to repeat.
	Begin []string
	// Use, if set, has a migration work in the schemas that %s stands for, and create tables in the first.
	Use string
	// Exists selects whether mats_schema exists, after Use.
	Exists string
	// Created, if set, follows the migrations that began with no tables.
	Created string
}

// Arguments says how values reach the database.
type Arguments struct {
	// Bind is sqlx's name for the database's style of parameter.
	Bind int
	// ID turns an id into an argument.
	ID func(uuid.UUID) any
	// AnyID, if set, returns the condition that the column "id" is one of ids.
	AnyID func(ids []uuid.UUID) (condition string, args []any)
	// Replan goes before the arguments of a query whose plan must not be cached.
	Replan []any
	// Inline, if set, writes small arguments into a statement, which saves preparing it.
	Inline func(statement string, args []any) string
	// Insert, if set, runs the INSERTs into the inbox and the outbox.
	Insert func(ctx context.Context, to Execer, statement string, args []any) error
}

// SQL holds the statements on the tables, or the parts of them, that are not standard.
type SQL struct {
	// Verify fails if a stage's transaction has ended, where Commit would not.
	// Both may use sqlpool.SessionName.
	Verify, Commit []string
	// BeginChore begins a transaction that claims, deletes or prunes. Losing one
	// in a crash does no harm.
	BeginChore []string
	// Size, if set, is the outbox's column for the bytes in a row's headers and body.
	Size string
	// ForceIndex says that a statement that locks or lists rows must name its index.
	ForceIndex bool
	// DeleteIDs, if set, returns the statement that deletes rows by their ids.
	DeleteIDs func(table string, ids []uuid.UUID) string
	// After, if set, is the condition that a row follows another by the column %[1]s and then
	// by id. Its parameters are that row's value, its id, and its value again.
	After string
	// ForUpdate ends a SELECT that locks its rows, and SkipLocked one that also
	// passes over locked ones.
	ForUpdate, SkipLocked string
	// NoWait is set where ForUpdate also locks the gap in which it finds no row. It
	// ends a SELECT that locks its rows, and fails if one is locked already.
	NoWait string
	// Prune deletes a limited number of rows older than a time, its parameters
	// being the time and the limit. %[1]s stands for the table.
	Prune string
	// AddPart, if set, counts and inserts an answer that its gather still wants, and selects the
	// gather's parts and size. Its parameters are the answer's size, the wait's id, the timer of a
	// wait that has timed out, the number of branches, and the answer's branch and body.
	AddPart string
	// AddRuns and SkipTaken, if set, replace the ON CONFLICT clauses that add to a
	// run count that exists, and that leave out the outbox rows whose id is taken.
	AddRuns, SkipTaken string
}

// BinaryID is ID for databases that keep an id as 16 bytes.
func BinaryID(id uuid.UUID) any { return id[:] }
