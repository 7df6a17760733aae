package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// The runtime's own statements share a transaction with the application's. This
// file decides whose doing it is when one of them fails.

const (
	// replayTimeout is short, since a statement that has to wait shows trouble too.
	replayTimeout = 5 * time.Second
	// replayMemory is how long a replay that worked speaks for the database.
	replayMemory = time.Minute
)

// A replay runs statements again, in a transaction that will be rolled back.
type replay func(context.Context, Execer) error

type replayKey struct{}

// asOwn returns the context for one of the runtime's statements in a loan.
func asOwn(ctx context.Context, query string, args []any) context.Context {
	return context.WithValue(ctx, replayKey{}, replay(func(ctx context.Context, to Execer) error {
		_, err := to.ExecContext(ctx, query, args...)
		return err
	}))
}

// replayOf returns nil for a statement of the application's.
func replayOf(ctx context.Context) replay {
	again, _ := ctx.Value(replayKey{}).(replay)
	return again
}

// own runs the runtime's statements in a loan, or in the application's transaction.
type own struct {
	store *Store
	tx    driver.Querier
}

func (o own) exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	query = o.store.bind(query)
	return o.tx.ExecContext(asOwn(ctx, query, args), query, args...)
}

func (o own) row(ctx context.Context, query string, args ...any) *sql.Row {
	query = o.store.bind(query)
	return o.tx.QueryRowContext(asOwn(ctx, query, args), query, args...)
}

func (o own) list(ctx context.Context, dest any, query string, args ...any) error {
	query = o.store.bind(query)
	return o.tx.SelectContext(asOwn(ctx, query, args), dest, query, args...)
}

// attribute marks the classified error of one of the runtime's statements with
// ErrRuntimeSQL, unless the message or its stage may have caused it. It may end
// the transaction to find out, and needs t.mu held.
func (t *tx) attribute(ctx context.Context, err error, again replay) error {
	runtimes := fmt.Errorf("%w: %w", driver.ErrRuntimeSQL, err)
	switch dialect := t.store.dialect; {
	case errors.Is(err, driver.ErrConflict), errors.Is(err, context.DeadlineExceeded) && !t.applicationRan:
		return runtimes
	case ctx.Err() != nil, errors.Is(err, driver.ErrUnavailable), errors.Is(err, ErrTxEnded),
		dialect.IsDuplicate(err), dialect.IsBadValue(err):
		return err
	case !t.applicationRan:
		return runtimes
	}
	// The stage may have changed its role, say. Then the statement works without it,
	// on another connection, since not every setting ends with the transaction.
	t.discard = true
	t.release(t.sess.rollback())
	if replayErr := t.store.replay(ctx, again); replayErr != nil && !t.store.dialect.IsDuplicate(replayErr) {
		t.store.replayedAt.Store(nil)
		return runtimes
	}
	// Or the trouble has just passed, unless a replay worked before this transaction too.
	earlier := t.store.replayedAt.Load()
	if earlier == nil || time.Since(*earlier) > replayMemory {
		t.store.replayedAt.Store(new(time.Now()))
	} else if t.settingsChanged && earlier.Before(*t.waitBegan.Load()) {
		return err
	}
	return mark(driver.ErrConflict, err) // which is charged only if it keeps coming
}

// replay reports whether statements fail in a transaction of their own.
func (s *Store) replay(ctx context.Context, again replay) error {
	ctx, cancel := driver.WithTimeLimit(ctx, replayTimeout)
	defer cancel()
	return s.write(ctx, func(sess *session) error {
		if err := s.sendFirst(ctx, func(ctx context.Context) error { return sess.exec(ctx, s.dialect.BeginOwn...) }); err != nil {
			return err
		}
		if err := again(ctx, sess.conn); err != nil {
			return err
		}
		return sess.exec(ctx, "ROLLBACK")
	})
}
