// Package sqlpool shares a database's connections between the stages'
// transactions and a store's own work. It tells waiting for a connection, which
// is normal, from failing to make one, which is an outage.
package sqlpool

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// connectTimeout bounds the making or checking of a connection, whatever the
	// pool's own settings are.
	connectTimeout = 20 * time.Second
	// poolerTimeout is a little longer than PgBouncer lets a client wait by default.
	poolerTimeout = 130 * time.Second
)

// A Dialect is what a Pool has to know about a kind of database.
type Dialect struct {
	// SingleWriter means that only one transaction can write at a time.
	SingleWriter bool
	// Rollback undoes the transaction that Session.Begin has begun.
	Rollback []string
	// Classify returns driver.ErrConflict, driver.ErrUnavailable, ErrUniqueKey,
	// ErrBadValue or nil. For an obscure error it may return the remedy instead.
	Classify func(error) error
	// SourceIsFull is set if DB draws on another pool, which keeps the idle connections
	// and has other users. It reports whether all of that pool's are in use.
	SourceIsFull func() bool
	// Disconnect, if set, closes a driver's connection, which such a pool would keep.
	Disconnect func(driverConn any)
}

// A Route says how the server is reached. A store learns that once it has connected.
type Route struct {
	// Pooled says that a pooler stands between the store and the database.
	Pooled bool
	// Adapt, if set, readies a connection each time that the pool takes one.
	Adapt func(context.Context, *sql.Conn) error
}

// Work runs statements on a connection.
type Work func(context.Context, *sqlx.Conn) error

// A Pool hands out the connections of DB. The time that it waits for one does not
// count against a driver.WithTimeLimit.
type Pool struct {
	DB    *sqlx.DB
	Route atomic.Pointer[Route]

	dialect Dialect
	gate    gate
}

// New returns a pool on db. It does no I/O.
func New(db *sqlx.DB, dialect Dialect) *Pool {
	p := &Pool{DB: db, dialect: dialect, gate: gate{db: db.DB, singleWriter: dialect.SingleWriter, keepsIdle: dialect.SourceIsFull == nil}}
	p.Route.Store(new(Route))
	return p
}

// Close gives the connections kept between transactions back to DB, and refuses
// new transactions.
func (p *Pool) Close() { p.gate.close() }

// IsFull reports whether every connection is in use.
func (p *Pool) IsFull() bool {
	if isFull := p.dialect.SourceIsFull; isFull != nil && isFull() {
		return true
	}
	stats := p.DB.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// Acquire waits its turn for a session, which may be in a transaction that was
// begun in advance. With sendsCommit it may also have a [Pending] commit. Its errors
// wrap driver.ErrNotBegun.
func (p *Pool) Acquire(ctx context.Context, sendsCommit bool) (*Session, error) {
	sess, err := p.enter(ctx, false, sendsCommit)
	if err == nil && sess == nil {
		if sess, err = p.connect(ctx); err != nil {
			p.gate.leave(nil)
		}
	}
	return sess, p.NotBegun(err)
}

// Read runs one of the store's own queries, outside any transaction.
func (p *Pool) Read(ctx context.Context, read Work) error {
	conn, err := p.take(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return p.sendFirst(ctx, func(ctx context.Context) error { return p.refused(ctx, read(ctx, conn)) })
}

// Write runs one of the store's own transactions, between the statements begin and
// end. With a single writer it queues at the gate, because polling for the database's
// lock would starve under load, and goes ahead of the stages, because it is brief and
// timers depend on it. Otherwise it takes the connection that the gate leaves over.
func (p *Pool) Write(ctx context.Context, begin []string, write Work, end string) error {
	if p.dialect.SingleWriter {
		if _, err := p.enter(ctx, true, false); err != nil {
			return err
		}
		defer p.gate.leave(nil)
	}
	sess, err := p.connect(ctx)
	if err != nil {
		return err
	}
	err = p.sendFirst(ctx, func(ctx context.Context) error { return sess.Exec(ctx, begin...) })
	if err == nil {
		err = write(ctx, sess.Conn)
	}
	if err == nil {
		err = sess.Exec(ctx, end)
	}
	if err != nil {
		sess.Drop()
	}
	sess.close()
	return p.refused(ctx, err)
}

func (p *Pool) enter(ctx context.Context, ahead, sendsCommit bool) (*Session, error) {
	defer driver.PauseTimeLimits(ctx)()
	sess, err := p.gate.enter(ctx, ahead, sendsCommit)
	if err != nil && !errors.Is(err, errClosed) {
		err = Busy(ctx)
	}
	return sess, err
}

func (p *Pool) connect(ctx context.Context) (*Session, error) {
	conn, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	return &Session{Conn: conn, Name: "mats-" + rand.Text(), pool: p, taken: time.Now()}, nil
}

// take gets a connection from DB, and waits for as long as all are in use. Only a
// connection that cannot be made is an outage.
func (p *Pool) take(ctx context.Context) (*sqlx.Conn, error) {
	defer driver.PauseTimeLimits(ctx)()
	for {
		wasFull := p.IsFull()
		limited, cancel := context.WithTimeout(ctx, connectTimeout)
		conn, err := p.DB.Connx(limited)
		if adapt := p.Route.Load().Adapt; err == nil && adapt != nil {
			if err = adapt(limited, conn.Conn); err != nil {
				p.drop(conn)
			}
		}
		// database/sql does not say whether it was waiting or dialling.
		waiting := conn == nil && limited.Err() != nil && (wasFull || p.IsFull())
		cancel()
		switch {
		case err == nil:
			return conn, nil
		case !waiting:
			return nil, err
		case ctx.Err() != nil:
			return nil, Busy(ctx)
		}
	}
}

// sendFirst sends the first statement of a transaction, or one that is in none. A
// pooler holds that back until it has a free connection of its own.
func (p *Pool) sendFirst(ctx context.Context, send func(context.Context) error) error {
	if !p.Route.Load().Pooled {
		return send(ctx)
	}
	defer driver.PauseTimeLimits(ctx)()
	limited, cancel := context.WithTimeout(ctx, poolerTimeout)
	defer cancel()
	err := send(limited)
	if err != nil && ctx.Err() != nil {
		return Busy(ctx)
	}
	return err
}
