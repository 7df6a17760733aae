package flow

import "encoding/json"

// A Decision is how a stage wants its flow to go on.
type Decision interface {
	apply(run Run) ([]Outgoing, error)
}

var _ = []Decision{Call{}, Next{}, Reply{}, End{}, Fail{}}

// Run is a finished run of a stage.
type Run struct {
	In *Envelope
	// State is the endpoint's state as the stage left it.
	State json.RawMessage
	App   string
	Now   int64
}

// Outgoing is a message and where it goes.
type Outgoing struct {
	Queue string
	// Private says that Queue belongs to a process that waits in Call.
	Private  bool
	Headers  map[string]string
	Envelope *Envelope
}

// Apply returns the messages that follow from a decision.
func Apply(run Run, decision Decision) ([]Outgoing, error) {
	messages, err := decision.apply(run)
	if err != nil {
		return nil, err
	}
	for _, m := range messages {
		if err := m.Envelope.checkLimits(); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// Call sends a request, whose reply comes to the named stage of this endpoint.
type Call struct {
	Stage   string
	Callee  string
	Request json.RawMessage
}

func (c Call) apply(run Run) ([]Outgoing, error) {
	e := run.In.successor(run.Now)
	e.To, e.Data = c.Callee, c.Request
	e.Calls++
	e.Stack = append(e.Stack, Frame{To: StageID(EndpointOf(run.In.To), c.Stage), State: run.State})
	return []Outgoing{{Queue: e.To, Envelope: e}}, nil
}

// Next moves on to the named stage of this endpoint.
type Next struct {
	Stage string
	Input json.RawMessage
}

func (n Next) apply(run Run) ([]Outgoing, error) {
	e := run.In.successor(run.Now)
	e.To, e.Data, e.State = StageID(EndpointOf(run.In.To), n.Stage), n.Input, run.State
	e.Calls++
	return []Outgoing{{Queue: e.To, Envelope: e}}, nil
}

// Reply answers the caller. If there is none, the flow is over.
type Reply struct {
	Data json.RawMessage
}

func (r Reply) apply(run Run) ([]Outgoing, error) {
	if len(run.In.Stack) == 0 {
		return nil, nil
	}
	answer := returnToCaller(run)
	answer.Envelope.Data = r.Data
	return []Outgoing{answer}, nil
}

// End finishes the flow at an endpoint that has no reply.
type End struct{}

func (End) apply(run Run) ([]Outgoing, error) {
	if depth := len(run.In.Stack); depth > 0 {
		return nil, unsendable("%s waits for a reply, but %s has none; the two were built from different contracts",
			run.In.Stack[depth-1].To, EndpointOf(run.In.To))
	}
	return nil, nil
}

func returnToCaller(run Run) Outgoing {
	e := run.In.successor(run.Now)
	caller := e.Stack[len(e.Stack)-1]
	e.To, e.State, e.Stack = caller.To, caller.State, e.Stack[:len(e.Stack)-1]
	return Outgoing{Queue: e.To, Private: caller.Private, Envelope: e}
}
