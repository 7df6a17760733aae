package flow

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// CodeTimeout is the code of the failure that a timeout gives.
const CodeTimeout = "timeout"

// A Wait is the record of a flow that has several ways to go on, of which only
// the one that removes the record may be taken.
type Wait struct {
	ID uuid.UUID
	// Timer names the message that ends the wait, if there is one.
	Timer uuid.UUID
	// Parked is the message that continues the flow, lacking only its input.
	Parked *Envelope

	// The rest is for people to read. Due is zero for a wait without a timer.
	Activity Activity
	Due      int64
	AwaitKey string
}

// Result is the answer of one branch of a gather.
type Result struct {
	Data    json.RawMessage `json:"data,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
}

// park returns a wait, with the timer that ends it after timeout milliseconds. A flow
// that has expired gets neither, since one that waits again on a timeout would spin.
func park(id uuid.UUID, awaiting *Envelope, timeout int64) Changes {
	if awaiting.Expired(awaiting.SentAt) {
		return Changes{}
	}
	wait := &Wait{ID: id, Parked: awaiting, Activity: Calling}
	due := awaiting.SentAt + timeout
	if expires := awaiting.Flow.ExpiresAt; expires != 0 && (timeout == 0 || expires < due) {
		due = expires // its answers may be lost, and the record must not stay for ever
	} else if timeout == 0 {
		return Changes{Wait: wait}
	}
	wait.Timer, wait.Due = awaiting.derivedID(-1), due
	timer := route(&Envelope{
		Version: Version, ID: wait.Timer, Flow: awaiting.Flow, To: awaiting.To, From: awaiting.From, SentAt: awaiting.SentAt,
		Trail:      Trail{Calls: callsAfter(due-awaiting.SentAt, awaiting.Calls)},
		Properties: awaiting.Properties,
		Context:    Context{Return: Return{Wait: id, Timer: wait.Timer, Callers: new(awaiting.Callers())}},
		Payload:    Payload{Failure: &Failure{Code: CodeTimeout, Message: fmt.Sprintf("%s got no answer within %v", awaiting.To, time.Duration(due-awaiting.SentAt)*time.Millisecond)}},
	})
	timer.Due, timer.Timer = due, wait.Timer
	return Changes{Wait: wait, Messages: []Outgoing{timer}}
}

// parkAndCall sends requests that carry only the way back to the wait, so that
// their size does not depend on the stack and the state.
func parkAndCall(awaiting *Envelope, timeout int64, callee string, requests []json.RawMessage, attachments []Attachment) Changes {
	changes := park(awaiting.ID, awaiting, timeout)
	if changes.Wait == nil {
		return changes
	}
	callers, deadline := awaiting.Callers(), int64(0)
	if awaiting.Key != "" {
		callers.Keyed = &KeyedCaller{EndpointOf(awaiting.To), awaiting.Key, awaiting.ID}
	}
	if changes.Wait.Timer != uuid.Nil {
		deadline = changes.Messages[0].Due
	}
	for i, request := range requests {
		branch := *awaiting
		branch.ID, branch.Stack, branch.Context = awaiting.derivedID(1+i), nil, Context{Return: awaiting.Return}
		branch.Return.Wait, branch.Return.Branch = awaiting.ID, i
		branch.Return.Deadline, branch.Return.Callers = deadline, &callers
		if branch.Return.Unwinding != nil { // the parked message has the details
			branch.Return.Unwinding, branch.Return.Undoing, branch.Return.Enclosed = &Failure{}, nil, nil
		}
		out := call(&branch, callee, request, attachments)
		out.Envelope.Stack[0].Parked = awaiting.depth()
		changes.Messages = append(changes.Messages, out)
	}
	return changes
}

// Gather sends requests side by side. The named stage runs once, with all the
// answers.
type Gather struct {
	Stage    string
	Callee   string
	Requests []json.RawMessage
	// Turns has one for each request if the callee is keyed.
	Turns []*Turn
	Modifiers
}

func (g Gather) apply(run Run) (Changes, error) {
	awaiting := run.stay(g.Stage)
	if len(g.Requests) == 0 {
		return send(route(awaiting)), nil
	}
	awaiting.Return.Branches = len(g.Requests)
	awaiting.undoWith(g.Undo)
	awaiting.persistIf(g.Turns != nil)
	return parkAndCall(awaiting, g.Timeout, g.Callee, g.Requests, run.Attachments).withTurns(g.Turns...), nil
}

// Await parks the flow until Resume is given the same key.
type Await struct {
	Stage string
	// Prefix and Key are as for AwaitID.
	Prefix, Key string
	Timeout     int64
}

func (a Await) apply(run Run) (Changes, error) {
	if len(run.Attachments) > 0 {
		return Changes{}, jsonvalue.Unsendable("a flow that awaits sends no message to attach to; attach to the Resume instead")
	}
	awaiting := run.stay(a.Stage)
	changes := park(AwaitID(a.Prefix, awaiting.To, a.Key), awaiting, a.Timeout)
	if changes.Wait != nil {
		changes.Wait.Activity, changes.Wait.AwaitKey = Awaiting, a.Key
	}
	return changes, nil
}

// AwaitID returns the id of the wait for a key at a stage.
func AwaitID(prefix, stage, key string) uuid.UUID {
	return uuid.NewSHA1(keySpace, []byte("await "+prefix+" "+stage+" "+key))
}

// IsAwait tells the wait of an await from others, whose ids have other versions than AwaitID gives.
func IsAwait(id uuid.UUID, parked *Envelope) bool { return id != parked.ID && id.Version() == 5 }

// Resume returns the message that continues a flow which awaits.
func Resume(parked *Envelope, in Initiation, now int64) Outgoing {
	e := *parked
	e.From, e.SentAt, e.Calls, e.Resumed = in.Sender(), now, 1, true
	e.Data, e.Attachments, e.Properties = in.Data, in.Attachments, merged(e.Properties, in.Properties)
	return delayed(&e, in.After)
}

// Rejoin returns the message that continues a parked flow. last is the answer or
// the timer that ended the wait, and parts are the answers of a gather, if it is
// one.
func Rejoin(parked, last *Envelope, parts []*Envelope) *Envelope {
	e := *parked
	e.From, e.SentAt, e.Calls = last.From, last.SentAt, last.Calls
	if last.Flow.ExpiresAt == 0 { // a callee may have made it persistent
		e.Flow.ExpiresAt = 0
	}
	if last.Return.Timer == uuid.Nil {
		e.Path, e.History = last.Path, last.History
	}
	if e.Return.Branches == 0 {
		// Only a request that has waited for its turn is parked with attachments.
		e.Payload = last.Payload
		e.Attachments = append(slices.Clip(parked.Attachments), last.Attachments...)
		e.Properties = merged(e.Properties, last.Properties)
		return &e
	}
	e.Results, e.Abort = make([]Result, e.Return.Branches), last.Abort
	for i := range e.Results {
		e.Results[i].Failure = last.Failure // the timeout, for those that are missing
	}
	e.Properties = maps.Clone(e.Properties)
	for _, part := range parts {
		branch := part.Return.Branch
		if branch < 0 || branch >= len(e.Results) {
			continue
		}
		e.Results[branch] = Result{Data: part.Data, Failure: part.Failure}
		if part.Flow.ExpiresAt == 0 {
			e.Flow.ExpiresAt = 0
		}
		for name, value := range part.Properties {
			// A branch that only carried a value back does not undo another's change.
			if string(value) != string(parked.Properties[name]) {
				if e.Properties == nil {
					e.Properties = map[string]json.RawMessage{}
				}
				e.Properties[name] = value
			}
		}
		for _, attachment := range part.Attachments {
			attachment.Name = strconv.Itoa(branch) + "/" + attachment.Name
			e.Attachments = append(e.Attachments, attachment)
		}
	}
	return &e
}

// Late is the decision on an answer or a timer whose wait is over. A success
// that nobody will hear of is undone.
type Late struct{}

// DropsSuccess reports whether e, being late, tells of work that stands although
// nobody will hear of it.
func (Late) DropsSuccess(e *Envelope) bool {
	return e.isSuccess() && e.Return.Undo == "" && e.Return.Timer == uuid.Nil
}

// isSuccess is false for a deleted letter, whose success has been undone or used if it is late.
func (e *Envelope) isSuccess() bool { return e.Failure == nil && e.Abort == nil }

func (Late) apply(run Run) (Changes, error) {
	if !run.In.isSuccess() || run.In.Return.Undo == "" {
		return Changes{}, nil
	}
	e := run.In.successor(run.Now)
	e.To, e.Data, e.Calls = run.In.Return.Undo, run.In.Data, 1
	return send(route(e)), nil
}

func merged(base, overrides map[string]json.RawMessage) map[string]json.RawMessage {
	if len(overrides) == 0 {
		return base
	}
	all := make(map[string]json.RawMessage, len(base)+len(overrides))
	maps.Copy(all, base)
	maps.Copy(all, overrides)
	return all
}

// WithProperty returns properties with one more, leaving the original as it is.
func WithProperty(properties map[string]json.RawMessage, name string, value json.RawMessage) map[string]json.RawMessage {
	return merged(properties, map[string]json.RawMessage{name: value})
}
