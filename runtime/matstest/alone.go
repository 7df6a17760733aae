package matstest

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
)

// aloneID is the endpoint that RunStage hosts. What it sends is only recorded.
const aloneID = "Matstest.stage"

// isolation is what a stage under RunStage did. The broker's lock guards it.
type isolation struct {
	flowID string
	err    error
	state  json.RawMessage
	// direct is the stage that it moved straight on to, with input.
	direct string
	input  json.RawMessage
	rows   []driver.OutboxRow
	waits  []driver.Wait
	// left is the state before it was encoded, and is of the flow's type.
	left any
}

// RunStage runs one method of a generated stages interface, such as
// stages.OnCharge, with the given state and input. It runs in a real transaction
// on node, which must not have been started, and is not retried. A fabric runs
// one such stage. The options can give it attachments, properties and a trace id.
//
// Nothing else needs hosting: what the stage sends goes no further than [Sent]
// and [Published].
func RunStage[F codegen.Flow[S], S, In any](f *Fabric, node *mats.Node, stage func(context.Context, *F, In) (mats.Outcome, error), state S, input In, options ...mats.SendOption) Result[S] {
	f.t.Helper()
	b, run := f.broker, &isolation{}
	var used bool
	b.update(func() { used, b.alone = b.alone != nil, run })
	if used || !slices.Contains(f.nodes[f.started:], node) {
		f.t.Fatalf("matstest: RunStage needs a fabric that has run no stage, and a node of it that has not been started")
	}

	type shape = struct {
		*mats.Stage
		State S
	}
	steps := []codegen.Step[*isolation, F]{codegen.StartStep(func(_ *isolation, ctx context.Context, fl *F, _ struct{}) (mats.Outcome, error) {
		id := shape(*fl).Info().FlowID
		outcome, err := stage(ctx, fl, input)
		left := shape(*fl).State
		after, _ := jsonvalue.Marshal(&left) // the node reports a state that has to be sent, and cannot
		b.update(func() { run.flowID, run.err, run.state, run.left = id, err, after, left })
		return outcome, err
	})}
	// A direct move needs its stage hosted. The flow type has a method for each.
	terminator := false
	for method := range reflect.TypeFor[*F]().Methods() {
		terminator = terminator || method.Name == "End"
		if !method.Type.IsVariadic() {
			continue
		}
		steps = append(steps, codegen.NextStep(method.Name, func(_ *isolation, _ context.Context, fl *F, next json.RawMessage) (mats.Outcome, error) {
			b.update(func() { run.direct, run.input = method.Name, next })
			return codegen.ReplyOutcome(shape(*fl).Stage, struct{}{})
		}))
	}
	codegen.HostStages(node, aloneID, run, []mats.HostOption{mats.Concurrency(1), mats.Retry(mats.RetryPolicy{Attempts: 1})}, steps...)

	f.Start()
	endpoint := codegen.NewEndpointWithState[struct{}, struct{}](node, aloneID, state)
	if terminator {
		f.check(endpoint.Send(f.t.Context(), struct{}{}, options...))
	} else {
		Request(f, endpoint, struct{}{}, options...)
	}
	f.Settle()
	return resultOf(f, state)
}

func resultOf[S any](f *Fabric, before S) Result[S] {
	f.t.Helper()
	b := f.broker
	var run isolation
	var dead *DeadLetter
	b.update(func() {
		run = *b.alone
		if i := slices.IndexFunc(b.dead, func(d DeadLetter) bool { return flow.EndpointOf(d.Stage) == aloneID }); i >= 0 {
			dead = new(b.dead[i])
			b.dead = slices.Delete(b.dead, i, i+1)
		}
	})
	r := Result[S]{fabric: f, State: before}
	switch {
	case dead != nil && dead.Reason != string(flow.ReasonFailure):
		if r.Outcome.Kind, r.Err = Errs, run.err; r.Err == nil {
			r.Err = errors.New(dead.Error)
		}
		return r
	case run.direct != "":
		r.Outcome, r.data = Outcome{Kind: Moves, Stage: run.direct, Direct: true}, run.input
	default:
		r.read(&run)
	}
	if left, ok := run.left.(S); ok && run.err == nil && run.state == nil {
		r.State = left
	} else if run.err == nil {
		var err error
		r.State, err = jsonvalue.Unmarshal[S](run.state)
		f.check(err)
	}
	return r
}
