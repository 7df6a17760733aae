package sqlite

import (
	"context"
	"errors"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// A transaction that took the write lock later could fail without waiting for it.
const begin = "BEGIN IMMEDIATE"

var dialect = sqlstore.Dialect{
	Pool: sqlpool.Dialect{SingleWriter: true, Rollback: []string{"ROLLBACK"}, Classify: classify},
	// Some errors roll a transaction back unasked. The savepoint goes with it.
	Tx: sqltx.Dialect{Begin: begin + "; SAVEPOINT mats_transaction", BeginOwn: []string{begin}},
	Schema: sqlstore.Schema{
		Migrations: Migrations,
		// A bare name would find a temporary table first.
		Locate:   func(context.Context, *sqlx.Conn) (sqlstore.Site, error) { return sqlstore.Site{Schema: "main"}, nil },
		Identity: "SELECT file FROM pragma_database_list WHERE name = 'main'",
		Begin:    []string{begin},
		Exists:   "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'mats_schema')",
	},
	Arguments: sqlstore.Arguments{Bind: sqlx.QUESTION, ID: sqlstore.BinaryID},
	SQL: sqlstore.SQL{
		Verify:     []string{"RELEASE mats_transaction"},
		Commit:     []string{"COMMIT"},
		BeginChore: []string{begin},
		Prune: `DELETE FROM %[1]s WHERE (message_id, stage) IN
			(SELECT message_id, stage FROM %[1]s WHERE recorded_at < ? ORDER BY recorded_at LIMIT ?)`,
	},
}

func classify(err error) error {
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return nil
	}
	if e.Code() == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY {
		return sqlpool.ErrUniqueKey
	}
	const primary = 0xff // the part of an extended code that gives its family
	switch e.Code() & primary {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL:
		return driver.ErrConflict
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM:
		return driver.ErrUnavailable
	case sqlite3.SQLITE_TOOBIG:
		return sqlpool.ErrBadValue
	}
	return nil
}
