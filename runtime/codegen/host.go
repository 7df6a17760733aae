package codegen

import (
	"context"
	"reflect"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
)

// HostFunc hosts an endpoint of one stage.
func HostFunc[Req, Rep any](node *mats.Node, id string, handle func(context.Context, *mats.Stage, Req) (Rep, error), options []mats.HostOption) {
	handler := engine.OneStage(func(s *engine.Stage, request Req) (flow.Decision, error) {
		reply, err := handle(s.Context(), (*mats.Stage)(s), request)
		if err != nil {
			return nil, err
		}
		data, err := jsonvalue.Marshal(&reply)
		return flow.Reply{Data: data}, err
	})
	handler.Reply = reflect.TypeFor[Rep]()
	engine.Host((*engine.Node)(node), id, handle, options, handler)
}

// HostTerminator hosts an endpoint of one stage that has no reply.
func HostTerminator[Req any](node *mats.Node, id string, handle func(context.Context, *mats.Stage, Req) error, options []mats.HostOption) {
	engine.Host((*engine.Node)(node), id, handle, options, withoutReply(handle))
}

// Subscribe hosts a durable subscription to a topic.
func Subscribe[Event any](node *mats.Node, topic, id string, handle func(context.Context, *mats.Stage, Event) error, options []mats.HostOption) {
	handler := withoutReply(handle)
	handler.Topic = topic
	engine.Host((*engine.Node)(node), id, handle, options, handler)
}

func withoutReply[Req any](handle func(context.Context, *mats.Stage, Req) error) engine.Handler {
	return engine.OneStage(func(s *engine.Stage, request Req) (flow.Decision, error) {
		return flow.End{}, handle(s.Context(), (*mats.Stage)(s), request)
	})
}

// Listen has a node hear a topic while it runs.
func Listen[Event any](node *mats.Node, topic string, handle func(context.Context, Event), options ...mats.ListenOption) {
	engine.Listen((*engine.Node)(node), topic, handle, options)
}

// Flow is the shape of a generated flow type, whose state is S.
type Flow[S any] interface {
	~struct {
		*mats.Stage
		State S
	}
}

type flowOf[S any] struct {
	*mats.Stage
	State S
}

// HostStages hosts an endpoint that has state.
func HostStages[H any, F Flow[S], S any](node *mats.Node, id string, stages H, options []mats.HostOption, steps ...Step[H, F]) {
	handlers := make([]engine.Handler, len(steps))
	for i, step := range steps {
		handlers[i] = step.handler
		handlers[i].State = reflect.TypeFor[S]()
		handlers[i].Run = func(s *engine.Stage) error {
			state, err := decodeState[S](s.Message().State, step.handler.Name == "")
			if err != nil {
				return err
			}
			f := F(flowOf[S]{(*mats.Stage)(s), state})
			outcome, err := step.code(stages, s, &f)
			if err := s.Accept(engine.Outcome(outcome), err); err != nil {
				return err
			}
			return engine.KeepState(s, new(flowOf[S](f).State))
		}
	}
	engine.Host((*engine.Node)(node), id, stages, options, handlers...)
}

// decodeState allows for no state at an endpoint's first stage, whose sender need not give one.
func decodeState[S any](data []byte, first bool) (none S, _ error) {
	switch {
	case len(data) > 0:
		return engine.Decode[S](data)
	case first || reflect.TypeFor[S]().Size() == 0:
		return none, nil
	}
	return none, fault.Errorf(flow.ReasonUndecodable, "the message holds no state, and the stage is not its endpoint's first")
}
