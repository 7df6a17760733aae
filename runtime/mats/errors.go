package mats

import (
	"errors"

	"github.com/matsgen/matsgen/runtime/internal/calls"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

var (
	// ErrUnsendable is wrapped by the error for a message that is past a limit,
	// or holds a value that would not survive the wire. A stage that returns it
	// is not retried.
	ErrUnsendable = jsonvalue.ErrUnsendable
	// ErrNotRunning is wrapped by errors from a node that has not started, or
	// has stopped.
	ErrNotRunning = lifecycle.ErrNotRunning
	// ErrTooManyCalls is wrapped by the error of a Call that finds 50,000 others
	// waiting on its node. Its flow was not started.
	ErrTooManyCalls = calls.ErrTooMany
	// ErrCommitUnknown is wrapped by the error of [Node.Transact] when the
	// database went away during the commit. Either all of the SQL and all of the
	// sends took effect, or none did.
	ErrCommitUnknown = engine.ErrCommitUnknown
	// ErrNotWaiting is wrapped by the error of a generated Resume function when no
	// flow awaits the key: it is unknown, has been used, or has timed out. It does
	// not spoil the transaction.
	ErrNotWaiting = waits.ErrNotWaiting
)

// A Failure is an endpoint's answer that it could not do what was asked, such
// as "out of stock". The caller gets it in place of a reply.
//
// Return one as a stage's error to roll back the stage's SQL, or pass it to the
// flow's Fail method to commit it. Text beyond 8 KiB is cut.
type Failure struct {
	// Code is for programs to act on.
	Code string
	// Message is for people.
	Message string
}

func (f *Failure) Error() string { return flow.Failure(*f).Text() }

// CodeTimeout is the [Failure] code for a stage's "timeout=" running out.
const CodeTimeout = flow.CodeTimeout

// A Result is the answer to one request of a gather.
type Result[Rep any] struct {
	// Value is the reply, if Failure is nil.
	Value   Rep
	Failure *Failure
}

// Refuse returns an error that rolls the stage back and dead-letters its message
// without further attempts.
func Refuse(err error) error {
	if err == nil {
		err = errors.New("refused without a reason")
	}
	return &fault.Fault{Reason: flow.ReasonRefused, Err: err}
}

// toStageError turns what application code has returned into one of the engine's errors.
func toStageError(err error) error {
	if err == nil {
		return nil
	}
	cause := fault.From(err)
	failure, failed := errors.AsType[*Failure](err)
	switch {
	case !failed || cause.Reason.Final() || cause.RetryAfter > 0:
		return cause
	case failure == nil:
		return fault.Refusef("the stage returned a nil *mats.Failure as its error; return a plain nil")
	}
	return new(fault.Failure(*failure))
}
