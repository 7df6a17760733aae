package mats

import (
	"context"
	"reflect"
	"time"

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
	handler
	code func(H, *Stage, *F) (Outcome, error)
}

func newStep[H, F, In any](h handler, decode func(*flow.Envelope) (In, error), handle func(H, context.Context, *F, In) (Outcome, error)) Step[H, F] {
	h.input = reflect.TypeFor[In]()
	return Step[H, F]{h, func(stages H, s *Stage, f *F) (Outcome, error) {
		input, err := decode(s.in)
		if err != nil {
			return Outcome{}, err
		}
		return handle(stages, s.ctx, f, input)
	}}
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
	return newStep(handler{name: name}, decodeData[In], handle)
}

// AwaitStep is a stage that a Resume continues at. It is for generated code.
func AwaitStep[H, F, In any](name string, handle func(H, context.Context, *F, In) (Outcome, error)) Step[H, F] {
	return newStep(handler{name: name, needsRecord: true}, decodeData[In], handle)
}

// GatherStep is a stage that receives the replies of a gather. It is for
// generated code.
func GatherStep[H, F, Rep any](name string, handle func(H, context.Context, *F, []Rep) (Outcome, error)) Step[H, F] {
	return newStep(handler{name: name, needsRecord: true}, func(e *flow.Envelope) ([]Rep, error) {
		results, err := decodeResults[Rep](e)
		replies := make([]Rep, len(results))
		for i, result := range results {
			replies[i] = result.Value
		}
		return replies, err
	}, handle)
}

// GatherResultsStep is a stage that receives the replies and the failures of a
// gather. It is for generated code.
func GatherResultsStep[H, F, Rep any](name string, handle func(H, context.Context, *F, []Result[Rep]) (Outcome, error)) Step[H, F] {
	return newStep(handler{name: name, needsRecord: true, catches: true}, decodeResults[Rep], handle)
}

// Catch makes the stage receive failures too. It is for generated code.
func (step Step[H, F]) Catch(handle func(H, context.Context, *F, *Failure) (Outcome, error)) Step[H, F] {
	succeeded := step.code
	step.catches = true
	step.code = func(stages H, s *Stage, f *F) (Outcome, error) {
		if s.in.Failure == nil {
			return succeeded(stages, s, f)
		}
		return handle(stages, s.ctx, f, new(Failure(*s.in.Failure)))
	}
	return step
}

// Timeout limits how long the stage is waited for. It is for generated code.
func (step Step[H, F]) Timeout(d time.Duration) Step[H, F] {
	step.modifiers.Timeout, step.needsRecord = millis(d), true
	return step
}

// Undo names the endpoint that undoes the stage's call. It is for generated code.
func (step Step[H, F]) Undo(id string) Step[H, F] {
	step.modifiers.Undo = id
	return step
}

// HostStages hosts an endpoint that has state. It is for generated code.
func HostStages[H any, F Flow[S], S any](node *Node, id string, stages H, options []HostOption, steps ...Step[H, F]) {
	handlers := make([]handler, len(steps))
	for i, step := range steps {
		handlers[i] = step.handler
		handlers[i].state = reflect.TypeFor[S]()
		handlers[i].run = func(s *Stage) error {
			state, err := decodeState[S](s.in.State, step.name == "")
			if err != nil {
				return err
			}
			f := F(flowOf[S]{s, state})
			if err := s.accept(step.code(stages, s, &f)); err != nil {
				return err
			}
			if flow.CarriesState(s.in, *s.outcomes[0]) {
				s.state, err = flow.Marshal(new(flowOf[S](f).State))
			}
			return err
		}
	}
	node.host(id, stages, options, handlers...)
}

// HostFunc hosts an endpoint of one stage. It is for generated code.
func HostFunc[Req, Rep any](node *Node, id string, handle func(context.Context, *Stage, Req) (Rep, error), options []HostOption) {
	stage := singleStage(func(s *Stage, request Req) (Outcome, error) {
		reply, err := handle(s.ctx, s, request)
		if err != nil {
			return Outcome{}, err
		}
		return ReplyOutcome(s, reply)
	})
	stage.reply = reflect.TypeFor[Rep]()
	node.host(id, handle, options, stage)
}

// HostTerminator hosts an endpoint of one stage that has no reply. It is for
// generated code.
func HostTerminator[Req any](node *Node, id string, handle func(context.Context, *Stage, Req) error, options []HostOption) {
	node.host(id, handle, options, terminatorHandler(handle))
}

func terminatorHandler[Req any](handle func(context.Context, *Stage, Req) error) handler {
	return singleStage(func(s *Stage, request Req) (Outcome, error) {
		if err := handle(s.ctx, s, request); err != nil {
			return Outcome{}, err
		}
		return EndOutcome(s)
	})
}

func singleStage[Req any](handle func(*Stage, Req) (Outcome, error)) handler {
	return handler{input: reflect.TypeFor[Req](), run: func(s *Stage) error {
		request, err := decodeData[Req](s.in)
		if err != nil {
			return err
		}
		return s.accept(handle(s, request))
	}}
}

func decodeData[T any](e *flow.Envelope) (none T, _ error) {
	if len(e.Results) > 0 {
		return none, faultf(flow.ReasonUndecodable, "the message holds the answers of a gather, and the stage does not gather")
	}
	return decodeInput[T](e.Data)
}

func decodeResults[Rep any](e *flow.Envelope) (results []Result[Rep], err error) {
	if len(e.Results) == 0 && (len(e.Data) > 0 || e.Failure != nil) {
		return nil, faultf(flow.ReasonUndecodable, "the message holds a single answer, and the stage gathers")
	}
	if err := flow.CheckResults[Rep](e); err != nil {
		return nil, &fault{flow.ReasonUndecodable, err}
	}
	results = make([]Result[Rep], len(e.Results))
	for i, result := range e.Results {
		if result.Failure != nil {
			results[i].Failure = new(Failure(*result.Failure))
		} else if results[i].Value, err = decodeInput[Rep](result.Data); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// decodeState allows for no state at an endpoint's first stage, whose sender need not give one.
func decodeState[S any](data []byte, first bool) (none S, _ error) {
	switch {
	case len(data) > 0:
		return decodeInput[S](data)
	case first || reflect.TypeFor[S]().Size() == 0:
		return none, nil
	}
	return none, faultf(flow.ReasonUndecodable, "the message holds no state, and the stage is not its endpoint's first")
}

func decodeInput[T any](data []byte) (T, error) {
	value, err := flow.Unmarshal[T](data)
	if err != nil {
		return value, &fault{flow.ReasonUndecodable, err}
	}
	return value, nil
}
