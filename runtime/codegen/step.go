package codegen

import (
	"context"
	"reflect"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A Step is one stage of an endpoint whose stages are methods of H, and whose flow type is F.
type Step[H, F any] struct {
	handler engine.Handler
	code    func(H, *engine.Stage, *F) (mats.Outcome, error)
}

func newStep[H, F, In any](h engine.Handler, decode func(*flow.Envelope) (In, error), handle func(H, context.Context, *F, In) (mats.Outcome, error)) Step[H, F] {
	h.Input = reflect.TypeFor[In]()
	return Step[H, F]{h, func(stages H, s *engine.Stage, f *F) (mats.Outcome, error) {
		input, err := decode(s.Message())
		if err != nil {
			return mats.Outcome{}, err
		}
		return handle(stages, s.Context(), f, input)
	}}
}

// StartStep is an endpoint's first stage.
func StartStep[H, F, In any](handle func(H, context.Context, *F, In) (mats.Outcome, error)) Step[H, F] {
	return newStep(engine.Handler{}, engine.DecodeInput[In], handle)
}

// NextStep is a stage that receives a reply, or that another one moves on to.
func NextStep[H, F, In any](name string, handle func(H, context.Context, *F, In) (mats.Outcome, error)) Step[H, F] {
	return newStep(engine.Handler{Name: name}, engine.DecodeInput[In], handle)
}

// AwaitStep is a stage that a Resume continues at.
func AwaitStep[H, F, In any](name string, handle func(H, context.Context, *F, In) (mats.Outcome, error)) Step[H, F] {
	return newStep(engine.Handler{Name: name, NeedsInbox: true, CheckResume: jsonvalue.CheckStrictly[In]}, engine.DecodeInput[In], handle)
}

// GatherStep is a stage that receives the replies of a gather.
func GatherStep[H, F, Rep any](name string, handle func(H, context.Context, *F, []Rep) (mats.Outcome, error)) Step[H, F] {
	return newStep(engine.Handler{Name: name, NeedsInbox: true}, func(e *flow.Envelope) ([]Rep, error) {
		results, err := decodeResults[Rep](e)
		replies := make([]Rep, len(results))
		for i, result := range results {
			replies[i] = result.Value
		}
		return replies, err
	}, handle)
}

// GatherResultsStep is a stage that receives the replies and the failures of a gather.
func GatherResultsStep[H, F, Rep any](name string, handle func(H, context.Context, *F, []mats.Result[Rep]) (mats.Outcome, error)) Step[H, F] {
	return newStep(engine.Handler{Name: name, NeedsInbox: true, Catches: true}, decodeResults[Rep], handle)
}

// Catch makes the stage receive failures too.
func (step Step[H, F]) Catch(handle func(H, context.Context, *F, *mats.Failure) (mats.Outcome, error)) Step[H, F] {
	succeeded := step.code
	step.handler.Catches = true
	step.code = func(stages H, s *engine.Stage, f *F) (mats.Outcome, error) {
		if failure := s.Message().Failure; failure != nil {
			return handle(stages, s.Context(), f, new(mats.Failure(*failure)))
		}
		return succeeded(stages, s, f)
	}
	return step
}

// Timeout limits how long the stage is waited for.
func (step Step[H, F]) Timeout(d time.Duration) Step[H, F] {
	step.handler.Modifiers.Timeout, step.handler.NeedsInbox = engine.Millis(d), true
	return step
}

// Undo names the endpoint that undoes the stage's call.
func (step Step[H, F]) Undo(id string) Step[H, F] {
	step.handler.Modifiers.Undo = id
	return step
}

func decodeResults[Rep any](e *flow.Envelope) (results []mats.Result[Rep], err error) {
	if len(e.Results) == 0 && (len(e.Data) > 0 || e.Failure != nil) {
		return nil, fault.Errorf(flow.ReasonUndecodable, "the message holds a single answer, and the stage gathers")
	}
	if err := flow.CheckResults[Rep](e); err != nil {
		return nil, &fault.Fault{Reason: flow.ReasonUndecodable, Err: err}
	}
	results = make([]mats.Result[Rep], len(e.Results))
	for i, result := range e.Results {
		if result.Failure != nil {
			results[i].Failure = new(mats.Failure(*result.Failure))
		} else if results[i].Value, err = engine.Decode[Rep](result.Data); err != nil {
			return nil, err
		}
	}
	return results, nil
}
