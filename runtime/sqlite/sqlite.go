// Package sqlite keeps a node's inbox and outbox in a SQLite file, next to the
// application's own tables. It needs no cgo.
//
// Commits are durable (WAL, synchronous=FULL) and foreign keys are enforced.
// SQLite has one writer, so transactions take turns, from their first statement
// to their commit. A stage may read through [Store.DB], but must write through
// its own transaction: any other write would wait for that one.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

//go:embed migrations/*.sql
var embedded embed.FS

// Migrations holds the SQL that creates and upgrades the runtime's tables, for
// teams that run their own migrations. Apply the files in order of name.
var Migrations fs.FS = sqlstore.MigrationsIn(embedded)

// settings apply to each connection, and so to the application's own transactions.
const settings = "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)" +
	"&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"

// Store is a SQLite database, to be given to a node.
type Store struct {
	database
	tables *sqlstore.Store
}

// database is embedded under this name, so that the field is not exported.
type database = driver.Database

// Open returns the store in the file at path, which is created on first use.
// Its directory must exist.
func Open(path string) (*Store, error) {
	uri, err := fileURI(path)
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	plain, err := sqlite.NewConnector(uri)
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	store := sqlstore.Own(sql.OpenDB(connector{plain}), "sqlite3", dialect)
	return &Store{driver.NewDatabase(store), store}, nil
}

// DB returns the connection pool.
func (s *Store) DB() *sqlx.DB { return s.tables.DB() }

// Close closes the database. Stop the nodes that use it first.
func (s *Store) Close() error { return s.tables.Close() }

func fileURI(path string) (string, error) {
	switch {
	case path == "" || strings.HasPrefix(path, ":memory:"):
		return "", errors.New("want the path of a file: each connection would get an in-memory database of its own")
	case strings.HasPrefix(path, "file:"):
		return "", errors.New("want the path of a file, not a URI")
	case strings.ContainsRune(path, 0):
		return "", errors.New("the path holds a NUL byte")
	}
	// Connections open later, perhaps under another working directory.
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return "", err
	}
	// On Windows the path starts with a drive letter.
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String(), nil
}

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
