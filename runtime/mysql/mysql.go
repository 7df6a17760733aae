// Package mysql keeps a node's inbox and outbox in MariaDB 10.11 or MySQL 8, or
// later, next to the application's own tables. Those must use InnoDB. It uses
// github.com/go-sql-driver/mysql.
//
// A stage runs in an XA transaction that commits in one phase, so nothing is
// ever left prepared. In it the server refuses whatever would commit early: DDL,
// TRUNCATE, LOCK TABLES, or a COMMIT in a stored procedure. A cluster or proxy
// without XA will not do. The isolation level is the connection's.
//
// MySQL allows temporary tables in XA only with xa_detach_on_prepare off. The store
// turns it off for its connections, which takes the privilege SESSION_VARIABLES_ADMIN.
//
// For the largest messages, max_allowed_packet must be at least 16 MiB, which it
// is by default. A binary log must have the format ROW or MIXED.
//
// Transactions use at most all but one of the pool's connections, or 16 if it
// has no limit, and wait their turn beyond that.
package mysql

import (
	"cmp"
	"database/sql"
	"embed"
	"io/fs"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

//go:embed migrations/*.sql
var embedded embed.FS

// Migrations holds the SQL that creates and upgrades the runtime's tables, for
// teams that run their own migrations. Apply the files in order of name, and
// again if one was interrupted; the service then needs no right to create tables.
var Migrations fs.FS = sqlstore.MigrationsIn(embedded)

const (
	maxIdleTime = time.Minute
	dialTimeout = 10 * time.Second
)

// Store is a MariaDB or MySQL database, to be given to a node.
type Store struct {
	database
	tables *sqlstore.Store
}

// database is embedded under this name, so that the field is not exported.
type database = driver.Database

// Open returns a store with a pool of 16 connections. dsn has one of the forms
//
//	user:password@tcp(host:port)/database?parseTime=true
//	mysql://user:password@host:port/database?parseTime=true
//
// The parameters, and their defaults, are the driver's. Open does not connect,
// so it succeeds while the server is away.
func Open(dsn string) (*Store, error) {
	config, err := parse(dsn)
	if err != nil {
		return nil, err
	}
	config.Timeout = cmp.Or(config.Timeout, dialTimeout)
	config.Logger = &mysql.NopLogger{} // it prints a line for each broken connection
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, errInvalidDSN
	}
	store := sqlstore.Own(sql.OpenDB(connector), "mysql", dialect)
	store.DB().SetConnMaxIdleTime(maxIdleTime)
	return &Store{driver.NewDatabase(store), store}, nil
}

// New returns a store on the application's own pool, which must use the driver
// github.com/go-sql-driver/mysql and leave autocommit on. The driver logs broken
// connections to standard error, unless its Config has another Logger.
func New(db *sqlx.DB) *Store {
	store := sqlstore.New(db, dialect)
	return &Store{driver.NewDatabase(store), store}
}

// DB returns the connection pool.
func (s *Store) DB() *sqlx.DB { return s.tables.DB() }

// Close releases the store's connections. It closes the pool if Open made it.
// Stop the nodes that use the store first.
func (s *Store) Close() error { return s.tables.Close() }
