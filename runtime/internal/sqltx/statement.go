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

// Every statement of a loan comes down to Exec, Query or Copy, whether the application
// has used database/sql or a driver's own API. So the guards are the same for both.

var errCopying = errors.New("no statement can run during a CopyFrom: read what its source needs first")

// A Statement is SQL on its way to the connection.
type Statement struct {
	SQL string
	// CanOpen says that its sender can put other statements first, in the same round trip.
	CanOpen bool
	// Opening is set for such a sender, if the transaction is not open yet. If one of these
	// fails, SQL must not run.
	Opening []string
	// CanSendCommit says that the sender can even put another transaction's commit before those.
	// If Commit is set, the sender either finishes that with nil, or returns its error.
	CanSendCommit bool
	Commit        *sqlpool.Pending
}

// A Sender sends a statement.
type Sender func(context.Context, *sqlx.Conn, Statement) error

// LoanOf returns the loan that q is or wraps, if that is in the named dialect, or else nil.
func LoanOf(q driver.Querier, dialect string) *Loan {
	switch q := q.(type) {
	case *Loan:
		if q.tx.manager.Dialect.Name == dialect {
			return q
		}
	case interface{ Unwrap() driver.Loan }:
		return LoanOf(q.Unwrap(), dialect)
	}
	return nil
}

// Exec sends a statement if it may be sent, and records how it went.
func Exec(ctx context.Context, l *Loan, s Statement, send Sender) error {
	ctx, release := l.join(ctx)
	defer release()
	return l.run(ctx, s, send)
}

// Copy is Exec for a statement that calls application code for its rows. That code may read
// earlier results, but its statements are refused, since they would wait for this one.
func Copy(ctx context.Context, l *Loan, send Sender) error {
	return Exec(ctx, l, Statement{}, func(ctx context.Context, conn *sqlx.Conn, s Statement) error {
		l.tx.copying.Store(true)
		defer l.tx.copying.Store(false)
		err := send(ctx, conn, s)
		if l.tx.refusedInCopy.Swap(false) {
			return errCopying
		}
		return err
	})
}

// run is Exec for a context that has been joined.
func (l *Loan) run(ctx context.Context, s Statement, send Sender) error {
	t := l.tx
	switch { // These do not wait for the lock, which a commit or a copy may hold.
	case l.ended.Load():
		return errLoanEnded
	case t.copying.Load():
		t.refusedInCopy.Store(true)
		return errCopying
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.ended.Load() || t.done {
		return errLoanEnded
	}
	if t.reading != nil {
		t.reading.spill()
	}
	does, err := inspect(s.SQL, t.manager.Dialect.MySQLSyntax)
	switch {
	case t.spoiled != nil && (!does.recovers || t.sess == nil || errors.Is(t.spoiled, errLockWait)):
		return fmt.Errorf("an earlier statement spoiled the transaction: %w", t.spoiled)
	case err != nil:
		return t.spoil(err)
	case ctx.Err() != nil:
		return t.fail(ctx, ctx.Err())
	}
	t.history.add(ctx, does)
	var sent bool
	if t.sess == nil {
		sent, err = t.sendWithCommit(ctx, s, send)
	}
	if !sent && err == nil {
		sent, err = t.send(ctx, s, send)
	}
	switch {
	case !sent:
		return t.spoil(err)
	case err != nil:
		return t.fail(ctx, err)
	}
	t.spoiled = nil
	return nil
}

// send first begins the transaction if need be, and reports false if it could not.
func (t *tx) send(ctx context.Context, s Statement, send Sender) (sent bool, err error) {
	opening, err := t.prepare(ctx)
	if opening != nil && s.CanOpen {
		s.Opening, t.sess.Began = opening, time.Now()
	} else if opening != nil {
		err = t.begin(ctx, opening...)
	}
	if err != nil {
		return false, err
	}
	t.begun.Store(true)
	s.SQL = t.tag() + s.SQL
	return true, send(ctx, t.sess.Conn, s)
}
