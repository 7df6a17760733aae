package flow

import (
	"encoding/json"

	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// A Decision is how a stage wants its flow to go on.
type Decision interface {
	apply(run Run) (Changes, error)
}

var _ = []Decision{Call{}, Next{}, Goto{}, Reply{}, End{}, Fail{}, Gather{}, Await{}, Late{}}

// Run is a finished run of a stage.
type Run struct {
	In *Envelope
	// State is the endpoint's state as the stage left it.
	State json.RawMessage
	// Attachments go with the message that continues the flow.
	Attachments []Attachment
	App         string
	Now         int64
}

// Changes are what follows from a decision.
type Changes struct {
	Messages []Outgoing
	// Wait is a record to insert.
	Wait *Wait
	// Direct is a message to handle at once, in the same transaction.
	Direct *Envelope
}

func send(messages ...Outgoing) Changes { return Changes{Messages: messages} }

// Apply returns the changes that follow from a decision.
func Apply(run Run, decision Decision) (Changes, error) {
	changes, err := decision.apply(run)
	if changes.Wait == nil && len(changes.Messages) > 0 && changes.Messages[0].Envelope.Key != "" {
		changes.Messages[0], changes.Wait = ParkOwn(changes.Messages[0])
	}
	if err == nil && changes.Direct != nil {
		err = changes.Direct.checkLimits()
	}
	if err == nil && changes.Wait != nil {
		err = changes.Wait.Parked.checkLimits()
	}
	for _, m := range changes.Messages {
		if err == nil && !m.Envelope.Report {
			err = m.Envelope.checkLimits()
		}
	}
	return changes, err
}

// CarriesState reports whether the state outlives a run that ends in the decision. One that
// does not need not be fit to send.
func CarriesState(in *Envelope, decision Decision) bool {
	switch decision.(type) {
	case Reply, End:
		return false
	case Goto:
		return len(in.Undos) > 0
	case Fail: // a report shows the state
		return len(in.Undos) > 0 || len(in.Stack) == 0 || in.Stack[len(in.Stack)-1].Topic
	}
	return true
}

// stay returns the message that continues the flow at a stage of this endpoint.
func (run Run) stay(name string) *Envelope {
	e := run.In.successor(run.Now)
	e.To = StageID(EndpointOf(run.In.To), name)
	e.Context = Context{State: run.State, Undos: run.In.Undos, Key: run.In.Key}
	e.Calls++
	return e
}

// call turns the message that awaits an answer into the request for it.
func call(awaiting *Envelope, callee string, request json.RawMessage, attachments []Attachment) Outgoing {
	e := *awaiting
	e.Stack = append(e.Stack, Frame{To: e.To, Context: e.Context})
	e.To, e.Context, e.Data, e.Attachments = callee, Context{}, request, attachments
	return route(&e)
}

// Modifiers are the parts of a stage's directive that the runtime acts on.
type Modifiers struct {
	// Timeout is in milliseconds. Zero means none.
	Timeout int64
	Undo    string
}

// Call sends a request, whose reply comes to the named stage of this endpoint.
type Call struct {
	Stage   string
	Callee  string
	Request json.RawMessage
	// Turn is nil unless the callee is keyed.
	Turn *Turn
	Modifiers
}

func (c Call) apply(run Run) (Changes, error) {
	awaiting := run.stay(c.Stage)
	awaiting.undoWith(c.Undo)
	awaiting.persistIf(c.Turn != nil)
	if c.Timeout == 0 && awaiting.Key == "" {
		return send(call(awaiting, c.Callee, c.Request, run.Attachments)).withTurns(c.Turn), nil
	}
	return parkAndCall(awaiting, c.Timeout, c.Callee, []json.RawMessage{c.Request}, run.Attachments).withTurns(c.Turn), nil
}

// Next moves on to the named stage of this endpoint.
type Next struct {
	Stage  string
	Input  json.RawMessage
	Direct bool
	// After is a delay in milliseconds.
	After int64
}

func (n Next) apply(run Run) (Changes, error) {
	e := run.stay(n.Stage)
	e.Data, e.Attachments = n.Input, run.Attachments
	if n.Direct {
		return Changes{Direct: e}, nil
	}
	return send(delayed(e, n.After)), nil
}

// Goto hands the flow to another endpoint, which answers this one's caller.
type Goto struct {
	Target  string
	Request json.RawMessage
	// Turn is nil unless the target is keyed.
	Turn *Turn
}

func (g Goto) apply(run Run) (Changes, error) {
	_, name := SplitStage(run.In.To)
	e := run.stay(name)
	e.Key = "" // The endpoint will not hear of the target's reply, so it gives up its key now.
	e.persistIf(g.Turn != nil)
	if len(e.Undos) > 0 {
		// The target's failure is this endpoint's too, and must still undo its calls.
		e.Return.Tail = true
		return send(call(e, g.Target, g.Request, run.Attachments)).withTurns(g.Turn), nil
	}
	e.To, e.Context, e.Data, e.Attachments = g.Target, Context{}, g.Request, run.Attachments
	return send(route(e)).withTurns(g.Turn), nil
}

// Reply answers the caller. If there is none, the flow is over.
type Reply struct {
	Data json.RawMessage
}

func (r Reply) apply(run Run) (Changes, error) {
	stack := withoutTails(run.In.Stack)
	if len(stack) == 0 {
		return Changes{}, nil
	}
	return send(answer(run, stack, r.Data, nil)), nil
}

// End finishes the flow at an endpoint that has no reply.
type End struct{}

func (End) apply(run Run) (Changes, error) {
	// An undo is awaited whether or not it has a reply, and a plain caller has no contract to go by.
	if stack := withoutTails(run.In.Stack); len(stack) > 0 && stack[len(stack)-1].Return.Unwinding == nil && !stack[len(stack)-1].isPlain() {
		return Changes{}, jsonvalue.Unsendable("%s waits for a reply, but %s has none; the two were built from different contracts",
			stack[len(stack)-1].To, EndpointOf(run.In.To))
	}
	return Reply{}.apply(run)
}

func withoutTails(stack []Frame) []Frame {
	for len(stack) > 0 && stack[len(stack)-1].Return.Tail {
		stack = stack[:len(stack)-1]
	}
	return stack
}

// answer returns the message to the innermost caller of the stack.
func answer(run Run, stack []Frame, data json.RawMessage, failure *Failure) Outgoing {
	e := run.In.successor(run.Now)
	caller := stack[len(stack)-1]
	e.To, e.Event, e.Context, e.Stack = caller.To, caller.Topic, caller.Context, stack[:len(stack)-1:len(stack)-1]
	e.Data, e.Failure, e.Attachments = data, failure, run.Attachments
	if caller.isPlain() { // Plain JSON has no place for them.
		e.Attachments = nil
	}
	if caller.Private {
		return Outgoing{Envelope: e, Queue: e.To, Kind: ToPrivate, Plain: caller.PlainCaller()}
	}
	return route(e)
}
