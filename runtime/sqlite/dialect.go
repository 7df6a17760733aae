package sqlite

import (
	"context"
	"errors"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

// A transaction that took the write lock later could fail without waiting for it.
const begin = "BEGIN IMMEDIATE"

var dialect = sqlstore.Dialect{
	Bind:         sqlx.QUESTION,
	SingleWriter: true,

	Migrations: Migrations,
	// A bare name would find a temporary table first.
	Locate:         func(context.Context, *sqlx.Conn) (sqlstore.Site, error) { return sqlstore.Site{Schema: "main"}, nil },
	Identity:       "SELECT file FROM pragma_database_list WHERE name = 'main'",
	HasSchema:      "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'mats_schema')",
	BeginMigration: []string{begin},

	// Some errors roll a transaction back unasked. The savepoint goes with it.
	Begin:    begin + "; SAVEPOINT mats_transaction",
	Verify:   []string{"RELEASE mats_transaction"},
	Commit:   []string{"COMMIT"},
	Rollback: []string{"ROLLBACK"},

	BeginOwn:   []string{begin},
	BeginChore: []string{begin},
	Prune: `DELETE FROM %[1]s WHERE (message_id, stage) IN
		(SELECT message_id, stage FROM %[1]s WHERE recorded_at < ? ORDER BY recorded_at LIMIT ?)`,
	AddRuns:   sqlstore.AddRunsOnConflict,
	SkipTaken: sqlstore.SkipTakenOnConflict,

	ID:    sqlstore.BinaryID,
	AnyID: sqlstore.AnyBinaryID,

	Classify:    classify,
	IsDuplicate: func(err error) bool { return code(err) == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY },
	IsBadValue:  func(err error) bool { return code(err) == sqlite3.SQLITE_TOOBIG },
}

func classify(err error) error {
	const primary = 0xff // the part of an extended code that gives its family
	switch code(err) & primary {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL:
		return driver.ErrConflict
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM:
		return driver.ErrUnavailable
	}
	return nil
}

func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return sqlite3.SQLITE_OK
}
