package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
)

var (
	// ErrTxEnded means that something other than the store ended a transaction.
	ErrTxEnded = errors.New("the transaction ended before its commit")

	errClosed         = errors.New("the store is closed")
	errLoanEnded      = errors.New("the transaction was used after the function it was given to had returned")
	errConnectionLost = fmt.Errorf("%w: the connection was lost", driver.ErrUnavailable)
)

// A busyError says that a context ended while all connections were in use. That
// is a contest lost to other transactions, and neither an outage nor a message's fault.
type busyError struct{ cause error }

func (e busyError) Error() string {
	return "gave up waiting for a free connection, and nothing was written: " + e.cause.Error()
}

func (e busyError) Unwrap() []error {
	return []error{e.cause, driver.ErrNotBegun, driver.ErrConflict, driver.ErrRuntimeSQL}
}

// mark makes err wrap kind, unless kind is nil or err has a kind already.
func mark(kind, err error) error {
	if kind == nil || errors.Is(err, driver.ErrUnavailable) || errors.Is(err, driver.ErrConflict) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// classify marks an error with the kind that the dialect sees in it.
func (s *Store) classify(err error) error {
	// ErrBadConn is not passed on, since database/sql takes it as a request to retry.
	if errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) {
		return errConnectionLost
	}
	if explain := s.dialect.Explain; explain != nil {
		err = explain(err)
	}
	return mark(s.dialect.Classify(err), err)
}

// refused marks an error with ErrRuntimeSQL if the database has turned down one of
// the store's statements, in a transaction or a query of the store's own.
func (s *Store) refused(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if kind := s.classify(err); errors.Is(kind, driver.ErrUnavailable) || errors.Is(kind, driver.ErrConflict) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrRuntimeSQL, err)
}

// failed describes an error of the store's own statements. They are all quick,
// so one that runs out of time is the database's fault.
func (s *Store) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = s.classify(err)
	if errors.Is(err, context.DeadlineExceeded) {
		err = mark(driver.ErrUnavailable, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}
