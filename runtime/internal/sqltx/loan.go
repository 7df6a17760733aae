package sqltx

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

var errLoanEnded = errors.New("the transaction was used after the function it was given to had returned")

// loan is a tx in the hands of application code. Every statement comes down to
// ExecContext or query.
type loan struct {
	tx *tx
	// ctx ends with the loan, or with lentWith.
	ctx, lentWith context.Context
	cancel        context.CancelFunc
	ended         atomic.Bool

	facadeMu sync.Mutex
	facadeDB *sqlx.DB // opened on first need
}

func (l *loan) End() error {
	defer l.revoke()
	l.ended.Store(true)
	t := l.tx
	finish := func() error {
		defer t.mu.Unlock()
		t.closeRows()
		return t.spoiled
	}
	if t.mu.TryLock() {
		return finish()
	}
	finished := make(chan error, 1)
	go func() {
		t.mu.Lock()
		finished <- finish()
	}()
	select {
	case err := <-finished:
		return err
	case <-l.ctx.Done():
	}
	t.abandoned = fmt.Errorf("a statement was still running: %w", context.Cause(l.ctx))
	if t.waitBegan.Load() != nil && t.waitEnded.Load() == nil {
		t.abandoned = sqlpool.Busy(l.ctx)
	} else if !t.begun.Load() {
		t.abandoned = t.manager.Pool.NotBegun(context.Cause(l.ctx))
	}
	return t.abandoned
}

// revoke cancels the running statement, if any, and refuses later ones.
func (l *loan) revoke() {
	l.ended.Store(true)
	l.cancel()
	l.facadeMu.Lock()
	defer l.facadeMu.Unlock()
	if l.facadeDB != nil {
		l.facadeDB.Close()
		l.facadeDB = nil
	}
}

// join returns a context that also ends with the loan's. It starts no goroutine.
func (l *loan) join(ctx context.Context) (_ context.Context, release func()) {
	if ctx == l.lentWith { // the usual case
		return l.ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	if l.ctx.Err() != nil {
		cancel(context.Cause(l.ctx))
	}
	stop := context.AfterFunc(l.ctx, func() { cancel(context.Cause(l.ctx)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// A sender sends a statement, after the opening ones if there are any.
type sender func(conn *sqlx.Conn, opening []string, query string) error

// run sends one statement if it may be sent, and records how it went. It first
// begins the transaction if need be, unless send opens it.
func (l *loan) run(ctx context.Context, query string, sendOpens bool, send sender) error {
	if l.ended.Load() {
		return errLoanEnded // without waiting for the lock, which a commit may hold
	}
	t := l.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.ended.Load() || t.done {
		return errLoanEnded
	}
	if t.reading != nil {
		t.reading.spill()
	}
	does, err := inspect(query, t.manager.Dialect.MySQLSyntax)
	switch {
	case t.spoiled != nil && (!does.recovers || t.sess == nil):
		return fmt.Errorf("an earlier statement spoiled the transaction: %w", t.spoiled)
	case err != nil:
		return t.spoil(err)
	case ctx.Err() != nil:
		return t.fail(ctx, ctx.Err())
	}
	t.history.add(ctx, does)
	opening, err := t.prepare(ctx)
	if opening != nil && sendOpens {
		t.sess.Began = time.Now()
	} else if opening != nil {
		opening, err = nil, t.begin(ctx, opening...)
	}
	if err != nil {
		return t.spoil(err)
	}
	t.begun.Store(true)
	if err := send(t.sess.Conn, opening, t.tag()+query); err != nil {
		return t.fail(ctx, err)
	}
	t.spoiled = nil
	return nil
}

func (l *loan) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	ctx, release := l.join(ctx)
	defer release()
	dialect := &l.tx.manager.Dialect
	opens := dialect.ExecAfter != nil && dialect.CanFollow(args)
	err = l.run(ctx, query, opens, func(conn *sqlx.Conn, opening []string, query string) (err error) {
		if opening != nil {
			result, err = dialect.ExecAfter(ctx, conn.Conn, opening, query, args)
		} else {
			result, err = conn.ExecContext(ctx, query, args...)
		}
		return err
	})
	return result, err
}

func (l *loan) query(ctx context.Context, query string, args []any) (sqldriver.Rows, error) {
	ctx, release := l.join(ctx)
	r := &rows{loan: l, ctx: ctx, release: release}
	err := l.run(ctx, query, false, func(conn *sqlx.Conn, _ []string, query string) (err error) {
		if r.source, err = conn.QueryContext(ctx, query, args...); err != nil {
			return err
		}
		if r.columns, err = r.source.ColumnTypes(); err != nil {
			return errors.Join(err, r.source.Close())
		}
		l.tx.reading = r
		return nil
	})
	if err != nil {
		release()
		return nil, err
	}
	return r, nil
}

func (l *loan) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return l.facade().QueryContext(unwatched{ctx}, query, args...)
}

func (l *loan) QueryxContext(ctx context.Context, query string, args ...any) (*sqlx.Rows, error) {
	return l.facade().QueryxContext(unwatched{ctx}, query, args...)
}

func (l *loan) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return l.facade().QueryRowContext(unwatched{ctx}, query, args...)
}

func (l *loan) QueryRowxContext(ctx context.Context, query string, args ...any) *sqlx.Row {
	return l.facade().QueryRowxContext(unwatched{ctx}, query, args...)
}

func (l *loan) GetContext(ctx context.Context, dest any, query string, args ...any) error {
	return sqlx.GetContext(ctx, l, dest, query, args...)
}

func (l *loan) SelectContext(ctx context.Context, dest any, query string, args ...any) error {
	return sqlx.SelectContext(ctx, l, dest, query, args...)
}

func (l *loan) NamedExecContext(ctx context.Context, query string, arg any) (sql.Result, error) {
	bound, args, err := l.BindNamed(query, arg)
	if err != nil {
		// The write that was asked for has not happened, so this too spoils.
		return nil, l.run(ctx, query, false, func(*sqlx.Conn, []string, string) error { return err })
	}
	return l.ExecContext(ctx, bound, args...)
}

func (l *loan) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	// A statement on a Conn, unlike one on a DB, reaches the driver even when its
	// context has ended, so the loan learns of that failure too.
	conn, err := l.facade().Conn(unwatched{ctx})
	if err != nil {
		return nil, err
	}
	return conn.PrepareContext(ctx, query)
}

// check has the database parse a statement without running it.
func (l *loan) check(ctx context.Context, query string) error {
	if does, _ := inspect(query, l.tx.manager.Dialect.MySQLSyntax); does.recovers {
		return nil // run would take its success for a recovery
	}
	ctx, release := l.join(ctx)
	defer release()
	return l.run(ctx, query, false, func(conn *sqlx.Conn, _ []string, query string) error {
		stmt, err := conn.PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		return stmt.Close()
	})
}

func (l *loan) DriverName() string { return l.tx.manager.Pool.DB.DriverName() }

func (l *loan) Rebind(query string) string { return l.tx.manager.Pool.DB.Rebind(query) }

func (l *loan) BindNamed(query string, arg any) (string, []any, error) {
	return l.tx.manager.Pool.DB.BindNamed(query, arg)
}
