package codegen

import (
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

// NewTerminator returns the client of an endpoint that has no reply.
func NewTerminator[Req any](node *mats.Node, id string, key ...Key[Req]) mats.Terminator[Req] {
	return newTerminator(node, id, key)
}

// NewEndpoint returns the client of an endpoint that replies.
func NewEndpoint[Req, Rep any](node *mats.Node, id string, key ...Key[Req]) mats.Endpoint[Req, Rep] {
	return endpoint[Req, Rep]{newTerminator(node, id, key)}
}

// NewTerminatorWithState is NewTerminator for flows that start from a state.
func NewTerminatorWithState[Req, State any](node *mats.Node, id string, state State, key ...Key[Req]) mats.Terminator[Req] {
	return withState(node, id, state, key)
}

// NewEndpointWithState is NewEndpoint for flows that start from a state.
func NewEndpointWithState[Req, Rep, State any](node *mats.Node, id string, state State, key ...Key[Req]) mats.Endpoint[Req, Rep] {
	return endpoint[Req, Rep]{withState(node, id, state, key)}
}

// NewTopic returns the client of a topic.
func NewTopic[Event any](node *mats.Node, id string) mats.Topic[Event] {
	return topic[Event]{newTerminator[Event](node, id, nil)}
}

// NewReplyTo returns the address of a terminator that gets a reply, and starts from a state.
func NewReplyTo[Rep, State any](id string, state State) mats.ReplyTo[Rep] {
	data, err := jsonvalue.Marshal(&state)
	return mats.ReplyTo[Rep](engine.NewReplyTo(flow.Frame{To: id, Context: flow.Context{State: data}}, errors.Join(err, flow.CheckEndpointID(id))))
}

// Resume continues the flow that awaits a key at the named stage of an endpoint.
func Resume[T any](ctx context.Context, node *mats.Node, id, name, key string, input T, options []mats.SendOption) error {
	n, stage := (*engine.Node)(node), flow.StageID(id, name)
	s, err := engine.NewSend(n, engine.ByResume, stage, input, options)
	if err == nil {
		err = n.Resume(ctx, s, key)
	}
	if err != nil {
		return fmt.Errorf("mats: resume %s with key %q: %w", stage, printable.Cut(key, flow.MaxEndpointID), err)
	}
	return nil
}

type terminator[Req any] struct {
	node  *engine.Node
	id    string
	state []byte
	// key is empty for an endpoint without one.
	key []Key[Req]
	// mistake fails every send.
	mistake error
}

func newTerminator[Req any](node *mats.Node, id string, key []Key[Req]) terminator[Req] {
	return terminator[Req]{node: (*engine.Node)(node), id: id, key: key, mistake: flow.CheckEndpointID(id)}
}

func withState[Req, State any](node *mats.Node, id string, state State, key []Key[Req]) terminator[Req] {
	t := newTerminator(node, id, key)
	data, err := jsonvalue.Marshal(&state)
	t.state, t.mistake = data, errors.Join(err, t.mistake)
	return t
}

// String returns the id of the endpoint.
func (t terminator[Req]) String() string { return t.id }

func (t terminator[Req]) Send(ctx context.Context, request Req, options ...mats.SendOption) error {
	return t.send(ctx, engine.BySend, request, nil, options)
}

func (t terminator[Req]) send(ctx context.Context, kind engine.InitiationKind, request Req, replyTo *flow.Frame, options []mats.SendOption) error {
	s, err := t.prepare(kind, request, options)
	if err == nil {
		s.ReplyTo = replyTo
		err = t.node.Send(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("mats: send to %s: %w", t.id, err)
	}
	return nil
}

func (t terminator[Req]) prepare(kind engine.InitiationKind, request Req, options []mats.SendOption) (*engine.Send, error) {
	if t.mistake != nil {
		return nil, t.mistake
	}
	s, err := engine.NewSend(t.node, kind, t.id, request, options)
	if err == nil {
		s.State = t.state
		s.Turn, err = turnOf(t.key, request)
	}
	return s, err
}

type endpoint[Req, Rep any] struct {
	terminator[Req]
}

func (e endpoint[Req, Rep]) Request(ctx context.Context, request Req, replyTo mats.ReplyTo[Rep], options ...mats.SendOption) error {
	frame, err := engine.ReplyTo(replyTo).Frame()
	if err != nil {
		return fmt.Errorf("mats: send to %s: %w", e.id, err)
	}
	return e.send(ctx, engine.ByRequest, request, frame, options)
}

func (e endpoint[Req, Rep]) Call(ctx context.Context, request Req, options ...mats.SendOption) (reply Rep, err error) {
	var answer *flow.Envelope
	s, err := e.prepare(engine.ByCall, request, options)
	if err == nil {
		answer, err = e.node.Call(ctx, s)
	}
	if failure, failed := errors.AsType[*fault.Failure](err); failed {
		return reply, new(mats.Failure(*failure))
	}
	if failure, refused := errors.AsType[*mats.Failure](err); refused { // It is an interceptor's.
		return reply, failure
	}
	if err == nil {
		reply, err = jsonvalue.Unmarshal[Rep](answer.Data)
	}
	if err != nil {
		return reply, fmt.Errorf("mats: call %s: %w", e.id, err)
	}
	return reply, nil
}

type topic[Event any] struct {
	to terminator[Event]
}

// String returns the id of the topic.
func (t topic[Event]) String() string { return t.to.id }

func (t topic[Event]) Publish(ctx context.Context, event Event, options ...mats.SendOption) error {
	return t.to.send(ctx, engine.ByPublish, event, nil, options)
}

func (t topic[Event]) ReplyTo() mats.ReplyTo[Event] {
	return mats.ReplyTo[Event](engine.NewReplyTo(flow.Frame{To: t.to.id, Topic: true}, t.to.mistake))
}
