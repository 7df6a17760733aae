package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

var errLoanEnded = errors.New("the transaction was used after the function it was given to had returned")

// A Loan implements driver.Loan.
type Loan struct {
	tx *tx
	// ctx ends with the loan, or with lentWith.
	ctx, lentWith context.Context
	cancel        context.CancelFunc
	ended         atomic.Bool

	facadeMu sync.Mutex
	facadeDB *sqlx.DB // opened on first need
}

// End implements driver.Loan.
func (l *Loan) End() error {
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
func (l *Loan) revoke() {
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
func (l *Loan) join(ctx context.Context) (_ context.Context, release func()) {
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

// ExecContext implements driver.Querier.
func (l *Loan) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	dialect := &l.tx.manager.Dialect
	follows := dialect.ExecAfter != nil && dialect.CanFollow(args)
	s := Statement{SQL: query, CanOpen: follows, CanSendCommit: follows}
	err = Exec(ctx, l, s, func(ctx context.Context, conn *sqlx.Conn, s Statement) (err error) {
		if follows {
			result, err = dialect.ExecAfter(ctx, conn, s, args)
		} else {
			result, err = conn.ExecContext(ctx, s.SQL, args...)
		}
		return err
	})
	return result, err
}

// QueryContext implements driver.Querier.
func (l *Loan) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return l.facade().QueryContext(unwatched{ctx}, query, args...)
}

// QueryxContext implements driver.Querier.
func (l *Loan) QueryxContext(ctx context.Context, query string, args ...any) (*sqlx.Rows, error) {
	return l.facade().QueryxContext(unwatched{ctx}, query, args...)
}

// QueryRowContext implements driver.Querier.
func (l *Loan) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return l.facade().QueryRowContext(unwatched{ctx}, query, args...)
}

// QueryRowxContext implements driver.Querier.
func (l *Loan) QueryRowxContext(ctx context.Context, query string, args ...any) *sqlx.Row {
	return l.facade().QueryRowxContext(unwatched{ctx}, query, args...)
}

// GetContext implements driver.Querier.
func (l *Loan) GetContext(ctx context.Context, dest any, query string, args ...any) error {
	return sqlx.GetContext(ctx, l, dest, query, args...)
}

// SelectContext implements driver.Querier.
func (l *Loan) SelectContext(ctx context.Context, dest any, query string, args ...any) error {
	return sqlx.SelectContext(ctx, l, dest, query, args...)
}

// NamedExecContext implements driver.Querier.
func (l *Loan) NamedExecContext(ctx context.Context, query string, arg any) (sql.Result, error) {
	bound, args, err := l.BindNamed(query, arg)
	if err != nil {
		// The write that was asked for has not happened, so this too spoils.
		return nil, Exec(ctx, l, Statement{SQL: query}, func(context.Context, *sqlx.Conn, Statement) error { return err })
	}
	return l.ExecContext(ctx, bound, args...)
}

// PrepareContext implements driver.Querier.
func (l *Loan) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	// A statement on a Conn, unlike one on a DB, reaches the driver even when its
	// context has ended, so the loan learns of that failure too.
	conn, err := l.facade().Conn(unwatched{ctx})
	if err != nil {
		return nil, err
	}
	return conn.PrepareContext(ctx, query)
}

// check has the database parse a statement without running it.
func (l *Loan) check(ctx context.Context, query string) error {
	if does, _ := inspect(query, l.tx.manager.Dialect.MySQLSyntax); does.recovers {
		return nil // run would take its success for a recovery
	}
	return Exec(ctx, l, Statement{SQL: query}, func(ctx context.Context, conn *sqlx.Conn, s Statement) error {
		stmt, err := conn.PrepareContext(ctx, s.SQL)
		if err != nil {
			return err
		}
		return stmt.Close()
	})
}

// DriverName implements driver.Querier.
func (l *Loan) DriverName() string { return l.tx.manager.Pool.DB.DriverName() }

// Rebind implements driver.Querier.
func (l *Loan) Rebind(query string) string { return l.tx.manager.Pool.DB.Rebind(query) }

// BindNamed implements driver.Querier.
func (l *Loan) BindNamed(query string, arg any) (string, []any, error) {
	return l.tx.manager.Pool.DB.BindNamed(query, arg)
}
