package mats

import (
	"context"
	"errors"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// SupportsGeneratedCodeV1 is for generated code, which names it so that a
// runtime too old for that code fails to compile.
const SupportsGeneratedCodeV1 = true

// Flow is the shape of a generated flow type, whose state is S.
type Flow[S any] interface {
	~struct {
		*Stage
		State S
	}
}

type flowOf[S any] struct {
	*Stage
	State S
}

// A Step is one stage of an endpoint whose stages are methods of H, and whose
// flow type is F. It is for generated code.
type Step[H, F any] struct {
	name       string
	run, catch func(H, *Stage, *F) (Outcome, error)
}

// StartStep is an endpoint's first stage. It is for generated code.
func StartStep[H, F, In any](handle func(H, context.Context, *F, In) (Outcome, error)) Step[H, F] {
	return NextStep("", handle)
}

// ReplyStep is a stage that receives a reply. It is for generated code.
func ReplyStep[H, F, In any](name string, handle func(H, context.Context, *F, In) (Outcome, error)) Step[H, F] {
	return NextStep(name, handle)
}

// NextStep is a stage that another one moves on to. It is for generated code.
func NextStep[H, F, In any](name string, handle func(H, context.Context, *F, In) (Outcome, error)) Step[H, F] {
	return Step[H, F]{name: name, run: func(stages H, s *Stage, f *F) (Outcome, error) {
		input, err := decodeInput[In](s.in.Data)
		if err != nil {
			return Outcome{}, err
		}
		return handle(stages, s.ctx, f, input)
	}}
}

// Catch makes the stage receive failures too. It is for generated code.
func (step Step[H, F]) Catch(handle func(H, context.Context, *F, *Failure) (Outcome, error)) Step[H, F] {
	step.catch = func(stages H, s *Stage, f *F) (Outcome, error) {
		return handle(stages, s.ctx, f, new(Failure(*s.in.Failure)))
	}
	return step
}

// HostStages hosts an endpoint that has state. It is for generated code.
func HostStages[H any, F Flow[S], S any](node *Node, id string, stages H, options []HostOption, steps ...Step[H, F]) {
	withState := func(run func(H, *Stage, *F) (Outcome, error)) func(*Stage) error {
		if run == nil {
			return nil
		}
		return func(s *Stage) error {
			state, err := decodeInput[S](s.in.State)
			if err != nil {
				return err
			}
			f := F(flowOf[S]{s, state})
			if err := s.accept(run(stages, s, &f)); err != nil {
				return err
			}
			s.state, err = flow.Marshal(new(flowOf[S](f).State))
			return err
		}
	}
	handlers := make([]handler, len(steps))
	for i, step := range steps {
		handlers[i] = handler{name: step.name, run: withState(step.run), catch: withState(step.catch)}
	}
	node.host(id, stages, options, handlers...)
}

// HostFunc hosts an endpoint of one stage. It is for generated code.
func HostFunc[Req, Rep any](node *Node, id string, handle func(context.Context, *Stage, Req) (Rep, error), options []HostOption) {
	node.host(id, handle, options, singleStage(func(s *Stage, request Req) (Outcome, error) {
		reply, err := handle(s.ctx, s, request)
		if err != nil {
			return Outcome{}, err
		}
		return ReplyOutcome(s, reply)
	}))
}

// HostTerminator hosts an endpoint of one stage that has no reply. It is for
// generated code.
func HostTerminator[Req any](node *Node, id string, handle func(context.Context, *Stage, Req) error, options []HostOption) {
	node.host(id, handle, options, singleStage(func(s *Stage, request Req) (Outcome, error) {
		if err := handle(s.ctx, s, request); err != nil {
			return Outcome{}, err
		}
		return EndOutcome(s)
	}))
}

func singleStage[Req any](handle func(*Stage, Req) (Outcome, error)) handler {
	return handler{run: func(s *Stage) error {
		request, err := decodeInput[Req](s.in.Data)
		if err != nil {
			return err
		}
		return s.accept(handle(s, request))
	}}
}

func decodeInput[T any](data []byte) (T, error) {
	value, err := flow.Unmarshal[T](data)
	if err != nil {
		return value, &fault{flow.ReasonUndecodable, err}
	}
	return value, nil
}

// CallOutcome calls an endpoint, whose reply comes to the named stage. It is for
// generated code.
func CallOutcome[Req any](s *Stage, name, callee string, request Req) (Outcome, error) {
	data, err := flow.Marshal(&request)
	if err != nil {
		return Outcome{}, err
	}
	return s.decide(flow.Call{Stage: name, Callee: callee, Request: data})
}

// NextOutcome moves on to the named stage. It is for generated code.
func NextOutcome[T any](s *Stage, name string, input T) (Outcome, error) {
	data, err := flow.Marshal(&input)
	if err != nil {
		return Outcome{}, err
	}
	return s.decide(flow.Next{Stage: name, Input: data})
}

// ReplyOutcome answers the caller. It is for generated code.
func ReplyOutcome[Rep any](s *Stage, reply Rep) (Outcome, error) {
	data, err := flow.Marshal(&reply)
	if err != nil {
		return Outcome{}, err
	}
	return s.decide(flow.Reply{Data: data})
}

// EndOutcome finishes the flow. It is for generated code.
func EndOutcome(s *Stage) (Outcome, error) { return s.decide(flow.End{}) }

// FailOutcome commits, and gives the caller a failure. It is for generated code.
func FailOutcome(s *Stage, failure *Failure) (Outcome, error) {
	if failure == nil {
		return Outcome{}, Refuse(errors.New("the stage called Fail with a nil *mats.Failure"))
	}
	return s.decide(flow.Fail{Failure: flow.Failure(*failure)})
}
