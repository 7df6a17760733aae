package sqlstore

import (
	"context"
	"errors"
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

// enter waits for a place at the gate, off the clock of any time limit.
func (s *Store) enter(ctx context.Context, ahead bool) (*session, error) {
	defer driver.PauseTimeLimits(ctx)()
	sess, err := s.gate.enter(ctx, ahead)
	if err != nil && !errors.Is(err, errClosed) {
		err = busyError{context.Cause(ctx)}
	}
	return sess, err
}

// take gets a connection from the pool, and waits for as long as all are in use.
// Only a connection that cannot be made is an outage.
func (s *Store) take(ctx context.Context) (*sqlx.Conn, error) {
	defer driver.PauseTimeLimits(ctx)()
	for {
		wasFull := s.poolIsFull()
		limited, cancel := context.WithTimeout(ctx, connectTimeout)
		conn, err := s.pool.Connx(limited)
		if err == nil {
			err = s.adapt(limited, conn)
		}
		// database/sql does not say whether it was waiting or dialling.
		waiting := conn == nil && limited.Err() != nil && (wasFull || s.poolIsFull())
		cancel()
		switch {
		case err == nil:
			return conn, nil
		case !waiting:
			return nil, err
		case ctx.Err() != nil:
			return nil, busyError{context.Cause(ctx)}
		}
	}
}

// sendFirst sends the first statement of a transaction, or one that is in none. A
// pooler holds that back until it has a free connection of its own.
func (s *Store) sendFirst(ctx context.Context, send func(context.Context) error) error {
	if !s.site.Load().Pooled {
		return send(ctx)
	}
	defer driver.PauseTimeLimits(ctx)()
	limited, cancel := context.WithTimeout(ctx, poolerTimeout)
	defer cancel()
	err := send(limited)
	if err != nil && ctx.Err() != nil {
		return busyError{context.Cause(ctx)}
	}
	return err
}

func (s *Store) poolIsFull() bool {
	stats := s.pool.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// adapt readies a connection for the store, or drops it.
func (s *Store) adapt(ctx context.Context, conn *sqlx.Conn) error {
	adapt := s.site.Load().Adapt
	if adapt == nil {
		return nil
	}
	err := adapt(ctx, conn.Conn)
	if err != nil {
		drop(conn)
	}
	return err
}

// A reader runs the store's own queries outside transactions, each on a
// connection from take.
type reader struct{ store *Store }

func (r reader) with(ctx context.Context, read func(context.Context, *sqlx.Conn) error) error {
	conn, err := r.store.take(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return r.store.sendFirst(ctx, func(ctx context.Context) error { return r.store.refused(ctx, read(ctx, conn)) })
}

func (r reader) GetContext(ctx context.Context, dest any, query string, args ...any) error {
	return r.with(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
		return conn.GetContext(ctx, dest, query, args...)
	})
}

func (r reader) SelectContext(ctx context.Context, dest any, query string, args ...any) error {
	return r.with(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
		return conn.SelectContext(ctx, dest, query, args...)
	})
}

// QueryRowContext runs its query when the row is scanned.
func (r reader) QueryRowContext(ctx context.Context, query string, args ...any) scanFunc {
	return func(dest ...any) error {
		return r.with(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
			return conn.QueryRowContext(ctx, query, args...).Scan(dest...)
		})
	}
}

type scanFunc func(dest ...any) error

func (f scanFunc) Scan(dest ...any) error { return f(dest...) }

// A getter is a reader or a connection.
type getter interface {
	GetContext(ctx context.Context, dest any, query string, args ...any) error
}
