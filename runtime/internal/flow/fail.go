package flow

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/runtime/printable"
)

// maxReported keeps the copy of an undo's request from pushing that past its limit.
const maxReported = 64 << 10

// Undo is the requests that undo one call, or the successes of one gather.
type Undo struct {
	To       string            `json:"to"`
	Requests []json.RawMessage `json:"requests"`
}

// undoWith names the endpoint, if any, that undoes the success which e awaits. A
// flow that owes an undo may not be lost, so it is persistent from here on.
func (e *Envelope) undoWith(endpoint string) {
	if endpoint != "" {
		e.Return.Undo, e.Flow.ExpiresAt = endpoint, 0
	}
}

// failed describes the failure of the undo's request with the given index. u may be nil.
func (u *Undo) failed(index int, failure Failure) failedUndo {
	switch {
	case u == nil:
		return failedUndo{Failure: failure, to: "endpoint"}
	case index >= len(u.Requests):
		return failedUndo{Failure: failure, to: u.To}
	}
	return failedUndo{failure, u.To, u.Requests[index]}
}

// Fail runs the endpoint's undos, and then gives the caller a failure in place
// of a reply. If there is no caller, the failure is dead-lettered as a report,
// so that somebody hears of it.
type Fail struct {
	Failure Failure
	// failedUndos are reported, since nobody else is left to act on them.
	failedUndos []failedUndo
	// enclosed are the attachments that have waited for undos.
	enclosed map[string][]byte
	// aborted says that somebody has asked for the failure, so it needs no report.
	aborted bool
}

type failedUndo struct {
	Failure
	to      string
	request json.RawMessage
}

func (f Fail) apply(run Run) (Changes, error) {
	failure := &Failure{Code: printable.Cut(f.Failure.Code, maxText), Message: printable.Cut(f.Failure.Message, maxText)}
	for _, name := range slices.Sorted(maps.Keys(f.enclosed)) {
		run.Attachments = append(run.Attachments, Attachment{Name: name, Size: len(f.enclosed[name]), Data: f.enclosed[name]})
	}
	var changes Changes
	switch stack := run.In.Stack; {
	case len(run.In.Undos) > 0:
		changes = undoLatest(run, failure, f.aborted)
	case len(stack) > 0 && !stack[len(stack)-1].Topic:
		changes = send(answer(run, stack, nil, failure))
	case !f.aborted:
		changes = send(report(run, 0, "", *failure, run.In.input()))
		changes.Messages[0].Envelope.Attachments = run.In.Attachments
	}
	for i, failed := range f.failedUndos {
		changes.Messages = append(changes.Messages, report(run, -1-i, "the undo "+failed.to+" failed: ", failed.Failure, failed.request))
	}
	return changes, nil
}

// undoLatest comes back to the same stage, which goes on failing. The successes
// of a gather have no order, so they are undone side by side.
func undoLatest(run Run, failure *Failure, aborted bool) Changes {
	_, name := SplitStage(run.In.To)
	awaiting := run.stay(name)
	awaiting.Calls = run.In.Calls // a flow that used up its calls must still unwind
	last := len(awaiting.Undos) - 1
	undo := awaiting.Undos[last]
	awaiting.Undos, awaiting.Return.Unwinding = awaiting.Undos[:last:last], failure
	awaiting.Return.Undoing, awaiting.Return.Enclosed, awaiting.Return.Aborted = &undo, map[string][]byte{}, aborted
	if len(undo.Requests) == 1 && len(undo.Requests[0]) > maxReported {
		awaiting.Return.Undoing = &Undo{To: undo.To}
	}
	for _, attachment := range run.Attachments {
		awaiting.Return.Enclosed[attachment.Name] = attachment.Data
	}
	if len(undo.Requests) > 1 {
		awaiting.Return.Branches = len(undo.Requests)
	} else if awaiting.Key == "" {
		return send(call(awaiting, undo.To, undo.Requests[0], nil))
	}
	return parkAndCall(awaiting, 0, undo.To, undo.Requests, nil)
}

func report(run Run, sibling int, preface string, failure Failure, input json.RawMessage) Outgoing {
	e := run.In.successor(run.Now)
	e.ID, e.To, e.Report, e.Stack = run.In.derivedID(sibling), run.In.To, true, nil
	e.State, e.Data, e.Failure = run.State, input, &failure
	cause := Cause{
		Stage:   run.In.To,
		Reason:  ReasonFailure,
		Error:   preface + failure.Text(),
		TraceID: run.In.Flow.TraceID,
		App:     run.App,
		At:      run.Now,
	}
	return Outgoing{Envelope: e, Queue: DeadLetterQueue(run.In.To), Headers: cause.Headers(nil)}
}

// Receive returns a message as its stage is to see it. If the stage's code has no
// part to play, it also returns the decision.
func Receive(e *Envelope, catches bool) (*Envelope, Decision) {
	in := *e
	in.Return = Return{}
	results := e.Results
	if e.Return.Branches == 0 {
		results = []Result{{Data: e.Data, Failure: e.Failure}}
	} else if len(results) == 0 { // its answers are missing, which must not pass for a gather of nothing
		in.Results = make([]Result, e.Return.Branches)
	}
	var successes []json.RawMessage
	var failures []failedUndo
	for i, result := range results {
		if result.Failure != nil {
			failures = append(failures, e.Return.Undoing.failed(i, *result.Failure))
		} else if e.Return.Undo != "" {
			successes = append(successes, result.Data)
		}
	}
	if len(successes) > 0 {
		in.Undos = append(slices.Clip(in.Undos), Undo{To: e.Return.Undo, Requests: successes})
	}
	switch {
	case e.Return.Unwinding != nil:
		return &in, Fail{Failure: *e.Return.Unwinding, failedUndos: failures, enclosed: e.Return.Enclosed, aborted: e.Return.Aborted}
	case e.Abort != nil:
		return &in, Fail{Failure: *e.Abort, aborted: true}
	case len(failures) > 0 && (!catches || e.Return.Tail):
		return &in, Fail{Failure: failures[0].Failure}
	}
	return &in, nil
}
