package sqltx

import (
	"context"
	"sync/atomic"

	"github.com/jmoiron/sqlx"
)

// A Source is a result that is coming over the connection.
type Source[Row any] interface {
	// Read fills in the next row, and reports whether there was one. It may reuse the
	// row's memory, but must not leave it pointing into the connection's.
	Read(*Row) bool
	// Close frees the connection, and returns the result's error.
	Close() error
}

// A Result streams from the connection until another statement needs that, and then moves
// what is left to memory. So statements may nest and overlap on every database.
type Result[Row any] struct {
	loan    *Loan
	ctx     context.Context
	release func()

	// The transaction's lock guards the rest until detached is set. It is the reader's then.
	detached atomic.Bool
	source   Source[Row]
	spilled  []Row
	err      error // follows the last row
}

// An openResult is a Result, as its transaction sees it.
type openResult interface {
	// spill frees the connection and keeps the remaining rows.
	spill()
	// detach frees the connection. An error in the result spoils the transaction.
	detach()
}

// Query is [Exec] for a statement that has a result.
func Query[Row any](ctx context.Context, l *Loan, s Statement, send func(context.Context, *sqlx.Conn, Statement) (Source[Row], error)) (*Result[Row], error) {
	ctx, release := l.join(ctx)
	r := &Result[Row]{loan: l, ctx: ctx, release: release}
	err := l.run(ctx, s, func(ctx context.Context, conn *sqlx.Conn, s Statement) (err error) {
		if r.source, err = send(ctx, conn, s); err == nil {
			l.tx.reading = r
		}
		return err
	})
	if err != nil {
		release()
		return nil, err
	}
	return r, nil
}

// Next fills in the next row, if there is one. Otherwise it returns the result's error, if any.
func (r *Result[Row]) Next(row *Row) (found bool, err error) {
	if !r.detached.Load() {
		r.loan.tx.mu.Lock()
		defer r.loan.tx.mu.Unlock()
	}
	switch {
	case r.loan.ended.Load():
		return false, errLoanEnded
	case len(r.spilled) > 0:
		var none Row
		*row, r.spilled[0], r.spilled = r.spilled[0], none, r.spilled[1:]
		return true, nil
	case !r.detached.Load() && r.source.Read(row):
		return true, nil
	}
	r.detach()
	return false, r.err
}

// Close discards the remaining rows, and returns the result's error.
func (r *Result[Row]) Close() error {
	if !r.detached.Load() {
		r.loan.tx.mu.Lock()
		defer r.loan.tx.mu.Unlock()
	}
	r.spilled = nil
	r.detach()
	return r.err
}

// Decode calls decode, which may use what belongs to the connection, such as its codecs.
func (r *Result[Row]) Decode(decode func() error) error {
	if t := r.loan.tx; !t.copying.Load() { // A copy holds the lock for its source.
		t.mu.Lock()
		defer t.mu.Unlock()
	}
	if r.loan.ended.Load() {
		return errLoanEnded
	}
	return decode()
}

func (r *Result[Row]) spill() {
	for {
		var row Row
		if !r.source.Read(&row) {
			break
		}
		r.spilled = append(r.spilled, row)
	}
	r.detach()
}

func (r *Result[Row]) detach() {
	if r.detached.Load() {
		return
	}
	if err := r.source.Close(); err != nil {
		r.err = r.loan.tx.fail(r.ctx, err)
	}
	r.source, r.loan.tx.reading = nil, nil
	r.release()
	r.detached.Store(true)
}
