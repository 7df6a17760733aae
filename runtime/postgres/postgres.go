// Package postgres keeps a node's inbox and outbox in PostgreSQL 12 or later,
// next to the application's own tables. It uses pgx, and [Pgx] lets a stage do so too.
//
// The inbox key, the outgoing messages and the COMMIT of a stage share one round
// trip, and under load so does the BEGIN of the next.
//
// The first Start looks for the tables along the search path, creates them in its
// first schema if there are none, and names that schema in every later statement.
// A role whose own schema comes first passes over another service's tables.
//
// A pooler such as PgBouncer, in transaction mode too, is noticed and needs no
// settings. Statements are then not kept prepared on the server, and Conn.Raw
// yields an interface{ Conn() *pgx.Conn } in place of a *stdlib.Conn.
//
// Transactions use at most all but one of the pool's connections, or 16 if it
// has no limit, and wait their turn beyond that. To change the number, call
// SetMaxOpenConns and SetMaxIdleConns on the store's DB.
package postgres

import (
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

//go:embed migrations/*.sql
var embedded embed.FS

// Migrations holds the SQL that creates and upgrades the runtime's tables, for
// teams that run their own migrations. Apply the files in order of name; the
// service then needs no right to create tables.
var Migrations fs.FS = sqlstore.MigrationsIn(embedded)

const (
	maxIdleTime    = time.Minute
	connectTimeout = 10 * time.Second
)

// Store is a PostgreSQL database, to be given to a node.
type Store struct {
	database
	tables *sqlstore.Store
}

// database is embedded under this name, so that the field is not exported.
type database = driver.Database

// Open returns a store with a pool of 16 connections. dsn is a URL or a list of
// keyword=value pairs, as in libpq. Open does not connect, so it succeeds while
// the server is away.
func Open(dsn string) (*Store, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil || holdsMisreadPassword(config) {
		// pgx quotes the string, and cannot always find the password in a malformed one.
		if fileErr, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("postgres: connection string: %w", fileErr)
		}
		return nil, errors.New("postgres: invalid connection string (not shown, as it may hold a password): " +
			"want postgres://user:password@host:port/database?sslmode=MODE, with special characters percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	pool := sql.OpenDB(newConnector(*config))
	pool.SetConnMaxIdleTime(maxIdleTime)
	store := sqlstore.Own(pool, "pgx", dialect)
	return &Store{driver.NewDatabase(store), store}, nil
}

// holdsMisreadPassword reports whether part of a URL has been taken for a host or a parameter's
// name, which errors show. That follows from an "@" in the password, or quotes around the URL.
func holdsMisreadPassword(config *pgx.ConnConfig) bool {
	for name := range config.RuntimeParams {
		if strings.Contains(name, "://") {
			return true
		}
	}
	return strings.IndexByte(config.Host, '@') > 0 && !strings.HasPrefix(config.Host, "/")
}

// New returns a store on the application's own pool, which must use the driver
// github.com/jackc/pgx/v5/stdlib. With any other, a node fails to start.
//
// Behind a pooler, the connections that the store has used stop keeping statements
// prepared. For the others, add default_query_exec_mode=cache_describe to the URL.
func New(db *sqlx.DB) *Store {
	store := sqlstore.New(db, dialect)
	return &Store{driver.NewDatabase(store), store}
}

// FromPool returns a store on the application's own pgx pool. Stages use all but one of
// its connections at most, and none is kept from it while they are idle. Behind a
// pooler, the same holds as for [New].
func FromPool(pool *pgxpool.Pool) *Store {
	shared := dialect
	shared.Pool.SourceIsFull = func() bool {
		stat := pool.Stat()
		return stat.AcquiredConns() >= stat.MaxConns()
	}
	store := sqlstore.Own(stdlib.OpenDBFromPool(pool), "pgx", shared)
	store.DB().SetMaxIdleConns(0)
	store.DB().SetMaxOpenConns(int(pool.Stat().MaxConns()))
	return &Store{driver.NewDatabase(store), store}
}

// DB returns the connection pool.
func (s *Store) DB() *sqlx.DB { return s.tables.DB() }

// Close releases the store's connections. It closes the pool if Open made it.
// Stop the nodes that use the store first.
func (s *Store) Close() error { return s.tables.Close() }
