// Package sqlstore implements driver.Store once, for every database that a
// Dialect can describe.
package sqlstore

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	poolSize         = 16
	interruptTimeout = 10 * time.Second
)

// Store is a driver.Store on a connection pool.
type Store struct {
	pool     *sqlx.DB
	db       reader
	dialect  *Dialect
	gate     *gate
	ownsPool bool

	site     atomic.Pointer[Site]   // empty until the first Migrate
	identity atomic.Pointer[string] // the latest result of the dialect's Identity
	// replayedAt is when a replay worked, with none failing since.
	replayedAt atomic.Pointer[time.Time]
	// statements caches what qualified returns.
	statements sync.Map
}

// New returns a store that uses db. It does no I/O.
func New(db *sqlx.DB, dialect Dialect) *Store {
	s := &Store{pool: db, dialect: &dialect, gate: &gate{db: db.DB, singleWriter: dialect.SingleWriter}}
	s.db = reader{s}
	s.site.Store(new(Site))
	if unqualified := dialect.DeleteOutbox; unqualified != nil {
		dialect.DeleteOutbox = func(ids []uuid.UUID) string { return s.qualify(unqualified(ids)) }
	}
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
func (s *Store) DB() *sqlx.DB { return s.pool }

// Begin implements driver.Store.
func (s *Store) Begin(notBefore time.Time) driver.Tx {
	return &tx{store: s, notBefore: notBefore}
}

// Close gives the connections kept between transactions back to the pool, closes
// that if it is the store's own, and refuses new transactions.
func (s *Store) Close() error {
	s.gate.close()
	if !s.ownsPool {
		return nil
	}
	return s.pool.Close()
}

// interrupt stops the statement of a session that has been dropped.
func (s *Store) interrupt(tag string) {
	ctx, cancel := context.WithTimeout(context.Background(), interruptTimeout)
	defer cancel()
	_ = s.dialect.Interrupt(ctx, s.pool, tag) // at worst it runs to its end, and is rolled back then
}

// write runs one of the store's own writes on a connection. With a single
// writer it queues at the gate, because polling for the database's lock would
// starve under load, and goes ahead of the stages, because it is brief and timers
// depend on it. Otherwise it takes the connection that the gate leaves over.
func (s *Store) write(ctx context.Context, work func(*session) error) error {
	if s.dialect.SingleWriter {
		if _, err := s.enter(ctx, true); err != nil {
			return err
		}
		defer s.gate.leave(nil)
	}
	sess, err := s.connect(ctx)
	if err != nil {
		return err
	}
	if err = work(sess); err != nil {
		sess.drop()
		return s.refused(ctx, err)
	}
	sess.close()
	return nil
}

// transact is write inside a transaction that the given statements begin.
func (s *Store) transact(ctx context.Context, begin []string, work func(*sqlx.Conn) error) error {
	return s.write(ctx, func(sess *session) error {
		if err := s.sendFirst(ctx, func(ctx context.Context) error { return sess.exec(ctx, begin...) }); err != nil {
			return err
		}
		if err := work(sess.conn); err != nil {
			return err
		}
		return sess.exec(ctx, "COMMIT")
	})
}

// chore runs housekeeping. With a single writer it first asks the query whether
// there is any to do, so that an idle chore does not wait for a stage.
func (s *Store) chore(ctx context.Context, needed string, args []any, work func(*sqlx.Conn) error) error {
	if s.dialect.SingleWriter {
		var yes bool
		if err := s.db.GetContext(ctx, &yes, s.bind(needed), args...); err != nil || !yes {
			return err
		}
	}
	return s.transact(ctx, s.dialect.BeginChore, work)
}
