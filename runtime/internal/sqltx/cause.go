package sqltx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

// The runtime's own statements share a transaction with the application's. This
// file decides which of the two is the cause when one of the runtime's fails.

const (
	// replayTimeout is short, since a statement that has to wait shows trouble too.
	replayTimeout = 5 * time.Second
	// replayMemory is how long a replay that worked speaks for the database.
	replayMemory = time.Minute
)

// ErrTxEnded means that something other than the store ended a transaction.
var ErrTxEnded = errors.New("the transaction ended before its commit")

// AtCommit marks an error as that of the COMMIT itself, where the application's
// deferred constraints are checked, and not of the runtime's statements before it.
func AtCommit(err error) error { return commitError{err} }

type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// A history says whose statements a transaction's loans have run, and what those did.
type history struct {
	applicationRan, runtimeRan    bool
	changedSetting, movedDatabase bool
	// cancelled says that a statement was, and may still be running on the server.
	cancelled bool
}

func (h *history) add(ctx context.Context, does effects) {
	own := replayOf(ctx) != nil
	h.applicationRan, h.runtimeRan = h.applicationRan || !own, h.runtimeRan || own
	h.changedSetting, h.movedDatabase = h.changedSetting || does.sets, h.movedDatabase || does.moves
}

type replayKey struct{}

// AsRuntime returns the context for one of the runtime's statements in a loan.
func AsRuntime(ctx context.Context, query string, args []any) context.Context {
	return context.WithValue(ctx, replayKey{}, sqlpool.Work(func(ctx context.Context, conn *sqlx.Conn) error {
		_, err := conn.ExecContext(ctx, query, args...)
		return err
	}))
}

// replayOf returns the work that runs a statement again, or nil for one of the application's.
func replayOf(ctx context.Context) sqlpool.Work {
	replay, _ := ctx.Value(replayKey{}).(sqlpool.Work)
	return replay
}

// commitFailed describes an error of the Committer. It needs t.mu held.
func (t *tx) commitFailed(ctx context.Context, err error, changes driver.Changes) error {
	if ctx.Err() != nil {
		err = sqlpool.Mark(driver.ErrUnavailable, err) // the COMMIT may have got through
	}
	err = t.manager.Pool.Failed("commit", err)
	if _, atCommit := errors.AsType[commitError](err); atCommit && t.history.applicationRan {
		// A database finds some conflicts only now, and does not say over which rows.
		if !t.history.runtimeRan || !errors.Is(err, driver.ErrConflict) {
			return err
		}
	}
	return t.attribute(ctx, err, func(ctx context.Context, conn *sqlx.Conn) error {
		return t.manager.Committer.Record(ctx, conn, changes)
	})
}

// attribute marks the classified error of one of the runtime's statements with
// ErrRuntimeSQL, unless the message or its stage may have caused it. It may end
// the transaction to find out, and needs t.mu held.
func (t *tx) attribute(ctx context.Context, err error, replay sqlpool.Work) error {
	m, runtimeErr := t.manager, fmt.Errorf("%w: %w", driver.ErrRuntimeSQL, err)
	switch {
	case errors.Is(err, driver.ErrConflict), errors.Is(err, context.DeadlineExceeded) && !t.history.applicationRan:
		return runtimeErr
	case ctx.Err() != nil, errors.Is(err, driver.ErrUnavailable), errors.Is(err, ErrTxEnded),
		m.Pool.Is(err, sqlpool.ErrUniqueKey), m.Pool.Is(err, sqlpool.ErrBadValue):
		return err
	case !t.history.applicationRan:
		return runtimeErr
	}
	// The stage may have changed its role, say. Then the statement works without it,
	// on another connection, since not every setting ends with the transaction.
	t.sess.Rollback()
	t.sess.Drop()
	t.release()
	ctx, cancel := driver.WithTimeLimit(ctx, replayTimeout)
	defer cancel()
	if err := m.Pool.Write(ctx, m.Dialect.BeginOwn, replay, "ROLLBACK"); err != nil && !m.Pool.Is(err, sqlpool.ErrUniqueKey) {
		m.replayedAt.Store(nil)
		return runtimeErr
	}
	// Or the trouble has just passed, unless a replay worked before this transaction too.
	earlier := m.replayedAt.Load()
	if earlier == nil || time.Since(*earlier) > replayMemory {
		m.replayedAt.Store(new(time.Now()))
	} else if t.history.changedSetting && earlier.Before(*t.waitBegan.Load()) {
		return err
	}
	return sqlpool.Mark(driver.ErrConflict, err) // which is charged only if it keeps coming
}
