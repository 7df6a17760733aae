package flow

import (
	"slices"

	"github.com/google/uuid"
)

// Abandon returns the message that must be sent before a dead letter is deleted, if its flow
// would otherwise hold a key or keep a wait for ever. It cancels that flow.
func Abandon(letter *Envelope, headers map[string]string, now int64) (_ Outgoing, needed bool) {
	failure := &Failure{Code: CodeCancelled, Message: "an operator deleted the dead letter of " + letter.To}
	if letter.Report {
		return Outgoing{}, false
	}
	e := *letter
	e.Flow.ExpiresAt, e.Abort = 0, failure
	// The letter goes back to its own stage, which fails without running.
	if headers[HeaderKey] != "" { // It keeps its data, since a success in it has to be undone.
		return route(&e), true
	}
	if letter.Turn != nil || letter.IsForWait() { // A replica that knows no Abort must not run it.
		e.Data, e.Attachments, e.Failure = nil, nil, failure
		return route(&e), true
	}
	// Otherwise it is answered for, to the nearest caller that is parked.
	for i, caller := range slices.Backward(letter.Stack) {
		if caller.Return.Wait != uuid.Nil {
			out := answer(Run{In: &e, Now: now}, letter.Stack[:i+1], nil, failure)
			return out, caller.Return.Deadline == 0
		}
	}
	return Outgoing{}, false
}
