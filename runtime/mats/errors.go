package mats

import (
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

var (
	// ErrUnsendable is wrapped by the error for a message that is past a limit,
	// or holds a value that would not survive the wire. A stage that returns it
	// is not retried.
	ErrUnsendable = flow.ErrUnsendable
	// ErrNotRunning is wrapped by errors from a node that has not started, or
	// has stopped.
	ErrNotRunning = errors.New("the node is not running")
	// ErrTooManyCalls is wrapped by the error of a Call that finds 50,000 others
	// waiting on its node. Its flow was not started.
	ErrTooManyCalls = errors.New("too many calls are waiting")
	// ErrCommitUnknown is wrapped by the error of [Node.Transact] when the
	// database went away during the commit. Either all of the SQL and all of the
	// sends took effect, or none did.
	ErrCommitUnknown = errors.New("the transaction may or may not have committed")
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

func (f *Failure) Error() string {
	if f.Message == "" {
		return f.Code
	}
	return f.Code + ": " + f.Message
}

// Refuse returns an error that rolls the stage back and dead-letters its message
// without further attempts.
func Refuse(err error) error {
	if err == nil {
		err = errors.New("refused without a reason")
	}
	return &fault{flow.ReasonRefused, err}
}

// A fault is trouble that is the message's own, as opposed to an outage.
type fault struct {
	reason flow.Reason
	err    error
}

func (f *fault) Error() string { return f.err.Error() }
func (f *fault) Unwrap() error { return f.err }

func faultf(reason flow.Reason, format string, args ...any) *fault {
	return &fault{reason, fmt.Errorf(format, args...)}
}

// blame turns what application code returned into a fault. It keeps only the
// text, so that nothing inside can pass for an error of this node's store.
func blame(err error) *fault {
	reason := flow.ReasonError
	if inner, ok := errors.AsType[*fault](err); ok {
		reason = inner.reason
	} else if errors.Is(err, ErrUnsendable) {
		reason = flow.ReasonRefused
	}
	return faultf(reason, "%v", err)
}
