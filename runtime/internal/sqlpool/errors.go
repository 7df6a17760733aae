package sqlpool

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
)

var (
	// ErrUniqueKey is the kind of a violation of a unique key.
	ErrUniqueKey = errors.New("the key is taken")
	// ErrBadValue is the kind of an argument that the database cannot hold.
	ErrBadValue = errors.New("the database cannot hold the value")

	errClosed         = errors.New("the store is closed")
	errConnectionLost = fmt.Errorf("%w: the connection was lost", driver.ErrUnavailable)
)

// Busy returns the error for a context that ended while all connections were in use.
// That is a contest lost to other transactions, and neither an outage nor a message's fault.
func Busy(ctx context.Context) error { return busyError{context.Cause(ctx)} }

type busyError struct{ cause error }

func (e busyError) Error() string {
	return "gave up waiting for a free connection, and nothing was written: " + e.cause.Error()
}

func (e busyError) Unwrap() []error {
	return []error{e.cause, driver.ErrNotBegun, driver.ErrConflict, driver.ErrRuntimeSQL}
}

func isTransient(err error) bool {
	return errors.Is(err, driver.ErrUnavailable) || errors.Is(err, driver.ErrConflict)
}

// Mark makes err wrap kind, unless kind is nil or err has a kind already.
func Mark(kind, err error) error {
	if kind == nil || errors.Is(err, kind) || isTransient(err) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// Is reports whether the dialect sees the given kind in err.
func (p *Pool) Is(err, kind error) bool { return errors.Is(p.dialect.Classify(err), kind) }

// Classify marks an error with the kind that the dialect sees in it.
func (p *Pool) Classify(err error) error {
	switch {
	case errors.Is(err, sqldriver.ErrBadConn), errors.Is(err, sql.ErrConnDone):
		return errConnectionLost // database/sql would take ErrBadConn as a request to retry
	case p.Is(err, ErrUniqueKey), p.Is(err, ErrBadValue):
		return err // the application gets these as its driver made them
	}
	return Mark(p.dialect.Classify(err), err)
}

// NotBegun describes a failure to begin, which is never the message's fault.
func (p *Pool) NotBegun(err error) error {
	if err == nil || errors.Is(err, driver.ErrNotBegun) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrNotBegun, Mark(driver.ErrUnavailable, p.Classify(err)))
}

// Failed describes an error of the store's own statements. They are all quick,
// so one that runs out of time is the database's fault.
func (p *Pool) Failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = p.Classify(err)
	if errors.Is(err, context.DeadlineExceeded) {
		err = Mark(driver.ErrUnavailable, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// refused marks an error of Read or Write with ErrRuntimeSQL, if the database has
// turned the statement down.
func (p *Pool) refused(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, sql.ErrNoRows) || isTransient(p.Classify(err)) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrRuntimeSQL, err)
}
