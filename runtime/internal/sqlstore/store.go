// Package sqlstore implements driver.Store once, for every database that a
// Dialect can describe. It holds the runtime's tables and the commit. Connections
// are the job of sqlpool, and guarding a stage's transaction that of sqltx.
package sqlstore

import (
	"database/sql"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

const poolSize = 16

// Store is a driver.Store on a connection pool.
type Store struct {
	*sqltx.Manager
	pool     *sqlpool.Pool
	dialect  Dialect
	ownsPool bool

	site     atomic.Pointer[Site]   // empty until the first Migrate
	identity atomic.Pointer[string] // the latest result of the dialect's Identity
}

// New returns a store that uses db. It does no I/O.
func New(db *sqlx.DB, dialect Dialect) *Store {
	s := &Store{pool: sqlpool.New(db, dialect.Pool), dialect: dialect}
	s.Manager = &sqltx.Manager{Pool: s.pool, Dialect: dialect.Tx, Committer: committer{s}}
	s.site.Store(new(Site))
	return s
}

// Own is New for a pool made for the store, which sizes it and closes it.
// driverName is the one that sqlx knows.
func Own(pool *sql.DB, driverName string, dialect Dialect) *Store {
	pool.SetMaxOpenConns(poolSize)
	pool.SetMaxIdleConns(poolSize)
	s := New(sqlx.NewDb(pool, driverName), dialect)
	s.ownsPool = true
	return s
}

// DB implements driver.Store.
func (s *Store) DB() *sqlx.DB { return s.pool.DB }

// Close refuses new transactions, and closes the pool if it is the store's own.
func (s *Store) Close() error {
	s.pool.Close()
	if !s.ownsPool {
		return nil
	}
	return s.DB().Close()
}
