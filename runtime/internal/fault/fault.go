// Package fault sorts errors by whose doing they are. A [Fault] is a message's own, and uses
// up one of its attempts. A transient error is the database's or the node's, and costs nothing.
package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// A Fault is an error that a message or its stage has caused.
type Fault struct {
	Reason flow.Reason
	Err    error
	// RetryAfter, if set, is when the stage has asked to run again. That uses no attempt.
	RetryAfter time.Duration
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

// Errorf returns a Fault with a formatted error.
func Errorf(reason flow.Reason, format string, args ...any) *Fault {
	return &Fault{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// Refusef returns a Fault that no further attempt would mend.
func Refusef(format string, args ...any) *Fault { return Errorf(flow.ReasonRefused, format, args...) }

// From turns any error into a Fault. It keeps only the text, so that an error which the
// application got from another database cannot pass for one of this node's store.
func From(err error) *Fault {
	f := Errorf(flow.ReasonError, "%v", err)
	if inner, ok := errors.AsType[*Fault](err); ok {
		f.Reason, f.RetryAfter = inner.Reason, inner.RetryAfter
	} else if errors.Is(err, jsonvalue.ErrUnsendable) {
		f.Reason = flow.ReasonRefused
	}
	return f
}

// A Failure is an endpoint's answer that it could not do what was asked, as an error.
type Failure flow.Failure

func (f *Failure) Error() string { return flow.Failure(*f).Text() }

var (
	// ErrGoexit is the result of application code that ended its goroutine.
	ErrGoexit error = Errorf(flow.ReasonPanic, "the stage called runtime.Goexit")
	// ErrPanicked stands for a panic that is left to go on up the caller's stack.
	ErrPanicked = errors.New("it panicked")
	// ErrDelayedByOutage is transient, unlike a time limit that a stage passed by itself.
	ErrDelayedByOutage = errors.New("the stage ran out of time while the database was in trouble")
)

// Recover runs application code, and turns its panic into a Fault.
func Recover(code func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Errorf(flow.ReasonPanic, "panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return code()
}

// IsOutage reports whether an error of the store may well pass by itself.
func IsOutage(err error) bool {
	return errors.Is(err, driver.ErrUnavailable) || errors.Is(err, driver.ErrConflict)
}

// IsTransient reports whether a run that ended with err is repeated at no cost in attempts.
func IsTransient(err error) bool {
	return IsOutage(err) || errors.Is(err, driver.ErrRuntimeSQL) || errors.Is(err, ErrDelayedByOutage)
}

// MayHaveCommitted reports whether the error of a commit leaves its outcome open.
func MayHaveCommitted(err error) bool {
	return errors.Is(err, driver.ErrUnavailable) && !errors.Is(err, driver.ErrNotBegun)
}
