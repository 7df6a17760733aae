// Package sqlstore implements driver.Store once, for every database that a
// Dialect can describe. It holds the runtime's tables and the commit. Connections
// are the job of sqlpool, and guarding a stage's transaction that of sqltx.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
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
	s.Manager = &sqltx.Manager{Pool: s.pool, Dialect: dialect.Tx, Committer: s}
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

// A Site says where a store's tables are, and how they are reached. The first
// Migrate fixes it, so nothing that a stage sets can lead a statement elsewhere.
type Site struct {
	// Schema is quoted for use in SQL, as are the values of Strays.
	Schema string
	// Strays holds the schema of each table that a migration has put elsewhere.
	Strays map[string]string
	// Route says how the server is reached.
	Route sqlpool.Route
	// Pipeline, if set, takes the place of the commit's separate statements.
	Pipeline Pipeline
	// Unprepared goes before the arguments of a statement in the application's own
	// transaction, whose connection the route's Adapt may not have seen.
	Unprepared []any
}

// Qualify puts the schema before the name of each of the runtime's tables.
func (site *Site) Qualify(query string) string {
	if site.Schema == "" {
		return query
	}
	for table, schema := range site.Strays {
		query = strings.ReplaceAll(query, " "+table, " "+schema+"."+table)
	}
	return strings.ReplaceAll(query, " mats_", " "+site.Schema+".mats_")
}

// CheckTx implements driver.Transactions.
func (s *Store) CheckTx(ctx context.Context, tx driver.CallersTx) error {
	if own, ok := tx.(*sqlx.Tx); ok && isFrom(own.Tx, s.DB().DB) {
		return nil
	}
	var theirs string
	if err := s.query(ctx, tx, s.dialect.Schema.Identity, s.site.Load().Unprepared, []any{&theirs}, nil); err != nil {
		return fmt.Errorf("cannot tell whether the transaction is on the node's database: %w", err)
	}
	if known := s.identity.Load(); known != nil && *known == theirs {
		return nil
	}
	// The server may have restarted or failed over since the store last asked.
	var ours string
	if err := s.read(ctx, s.dialect.Schema.Identity, nil, []any{&ours}, nil); err != nil {
		return s.pool.Failed("identify the node's database", err)
	}
	s.identity.Store(&ours)
	if theirs != ours {
		return fmt.Errorf("the transaction is on another database (%s) than the node's (%s)", cmp.Or(theirs, "unnamed"), ours)
	}
	return nil
}

// isFrom reports whether tx is known to come from pool, which spares the usual
// case a round trip. database/sql has no method that tells.
func isFrom(tx *sql.Tx, pool *sql.DB) bool {
	owner := reflect.ValueOf(tx).Elem().FieldByName("db")
	return owner.Kind() == reflect.Pointer && owner.Pointer() == reflect.ValueOf(pool).Pointer()
}

// schemas lists those that hold the runtime's tables, the main one first.
func (site *Site) schemas() string {
	list := site.Schema
	for _, schema := range site.Strays {
		list += ", " + schema
	}
	return list
}
