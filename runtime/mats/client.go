package mats

import (
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// Terminator starts flows at an endpoint that has no reply. Generated clients
// have one as a field, which a test may replace.
type Terminator[Req any] interface {
	// Send starts a flow and does not wait for it. A reply is dropped, and a
	// failure is dead-lettered.
	//
	// In a transaction, the flow starts if and when that commits. Otherwise Send
	// waits until the broker has the message or ctx ends; after such an error
	// the flow may have started all the same, so repeat it with an
	// [IdempotencyKey].
	Send(ctx context.Context, request Req, options ...SendOption) error
}

// Endpoint starts flows at an endpoint that replies. Generated clients have one
// as a field, which a test may replace.
type Endpoint[Req, Rep any] interface {
	Terminator[Req]

	// Request is like Send, but the reply or the failure goes to a terminator,
	// on whichever replica is running by then.
	Request(ctx context.Context, request Req, replyTo ReplyTo[Rep], options ...SendOption) error

	// Call starts a flow and waits for its reply, or returns its *[Failure].
	// It waits until ctx ends, or for 150 seconds if ctx has no deadline. Giving
	// up does not cancel the flow. The wait does not outlive the process; where
	// it must, use Request.
	//
	// Call is an error inside a transaction, where it could never finish.
	Call(ctx context.Context, request Req, options ...SendOption) (Rep, error)
}

// ReplyTo names the terminator that gets a reply of type Rep, with the state
// that it starts from. The generated ReplyTo functions make them.
type ReplyTo[Rep any] struct {
	frame flow.Frame
	err   error
}

// NewReplyTo is for generated code.
func NewReplyTo[Rep, State any](id string, state State) ReplyTo[Rep] {
	data, err := flow.Marshal(&state)
	return ReplyTo[Rep]{flow.Frame{To: id, Context: flow.Context{State: data}}, errors.Join(err, flow.CheckEndpointID(id))}
}

// NewTerminator is for generated code.
func NewTerminator[Req any](node *Node, id string) Terminator[Req] {
	return terminator[Req]{node: node, id: id, mistake: flow.CheckEndpointID(id)}
}

// NewEndpoint is for generated code.
func NewEndpoint[Req, Rep any](node *Node, id string) Endpoint[Req, Rep] {
	return endpoint[Req, Rep]{terminator[Req]{node: node, id: id, mistake: flow.CheckEndpointID(id)}}
}

// NewTerminatorWithState is for generated code.
func NewTerminatorWithState[Req, State any](node *Node, id string, state State) Terminator[Req] {
	return withState[Req](node, id, state)
}

// NewEndpointWithState is for generated code.
func NewEndpointWithState[Req, Rep, State any](node *Node, id string, state State) Endpoint[Req, Rep] {
	return endpoint[Req, Rep]{withState[Req](node, id, state)}
}

func withState[Req, State any](node *Node, id string, state State) terminator[Req] {
	data, err := flow.Marshal(&state)
	return terminator[Req]{node: node, id: id, state: data, mistake: errors.Join(err, flow.CheckEndpointID(id))}
}

type terminator[Req any] struct {
	node  *Node
	id    string
	event bool
	state []byte
	// mistake fails every send.
	mistake error
}

// String returns the id of the endpoint.
func (t terminator[Req]) String() string { return t.id }

func (t terminator[Req]) Send(ctx context.Context, request Req, options ...SendOption) error {
	return t.send(ctx, request, nil, options)
}

func (t terminator[Req]) send(ctx context.Context, request Req, replyTo *flow.Frame, options []SendOption) error {
	s, err := t.prepare(request, options)
	if err == nil {
		s.ReplyTo = replyTo
		err = t.node.send(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("mats: send to %s: %w", t.id, err)
	}
	return nil
}

func (t terminator[Req]) prepare(request Req, options []SendOption) (*sending, error) {
	if t.mistake != nil {
		return nil, t.mistake
	}
	s, err := newSending(t.node, t.id, request, options)
	if err == nil {
		s.Event, s.State = t.event, t.state
	}
	return s, err
}

type endpoint[Req, Rep any] struct {
	terminator[Req]
}

func (e endpoint[Req, Rep]) Request(ctx context.Context, request Req, replyTo ReplyTo[Rep], options ...SendOption) error {
	if replyTo.frame.To == "" {
		replyTo.err = errors.New("replyTo is empty; make it with a generated ReplyTo function")
	}
	if replyTo.err != nil {
		return fmt.Errorf("mats: send to %s: %w", e.id, replyTo.err)
	}
	return e.send(ctx, request, &replyTo.frame, options)
}

func (e endpoint[Req, Rep]) Call(ctx context.Context, request Req, options ...SendOption) (reply Rep, err error) {
	var answer *flow.Envelope
	s, err := e.prepare(request, options)
	if err == nil {
		answer, err = e.node.call(ctx, s)
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return reply, failure
	}
	if err == nil {
		reply, err = flow.Unmarshal[Rep](answer.Data)
	}
	if err != nil {
		return reply, fmt.Errorf("mats: call %s: %w", e.id, err)
	}
	return reply, nil
}
