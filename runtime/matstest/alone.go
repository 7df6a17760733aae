package matstest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
)

// aloneID is the endpoint that RunStage hosts. What it sends is only recorded.
const aloneID = "Matstest.stage"

// A loneRun is what a stage under RunStage did. The broker's lock guards it.
type loneRun[S any] struct {
	flowID   string
	decision flow.Decision
	state    S
	err      error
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
	if slices.Contains(f.hosted, aloneID) || !slices.Contains(f.nodes[f.started:], node) {
		f.t.Fatalf("matstest: RunStage needs a fabric that has run no stage, and a node of it that has not been started")
	}
	f.hosted = append(f.hosted, aloneID)

	type shape = struct {
		*mats.Stage
		State S
	}
	run := &loneRun[S]{}
	steps := []codegen.Step[*Fabric, F]{codegen.StartStep(func(_ *Fabric, ctx context.Context, fl *F, _ struct{}) (mats.Outcome, error) {
		id := shape(*fl).Info().FlowID
		outcome, err := stage(ctx, fl, input)
		f.broker.update(func() { *run = loneRun[S]{id, engine.Outcome(outcome).Decision(), shape(*fl).State, err} })
		return outcome, err
	})}
	// A direct move needs its stage hosted. The flow type has a method for each.
	for method := range reflect.TypeFor[*F]().Methods() {
		if method.Type.IsVariadic() {
			steps = append(steps, codegen.NextStep(method.Name, func(_ *Fabric, _ context.Context, fl *F, _ json.RawMessage) (mats.Outcome, error) {
				return codegen.ReplyOutcome(shape(*fl).Stage, struct{}{})
			}))
		}
	}
	codegen.HostStages(node, aloneID, f, []mats.HostOption{mats.Concurrency(1), mats.Retry(mats.RetryPolicy{Attempts: 1})}, steps...)

	f.Start()
	endpoint := codegen.NewEndpointWithState[struct{}, struct{}](node, aloneID, state)
	if _, terminator := reflect.TypeFor[*F]().MethodByName("End"); terminator {
		f.check(endpoint.Send(f.t.Context(), struct{}{}, options...))
	} else {
		Request(f, endpoint, struct{}{}, options...)
	}
	f.Settle()
	return run.result(f, state)
}

// result asks the journal whether the run went wrong, since that can happen after the stage has returned.
func (run *loneRun[S]) result(f *Fabric, before S) Result[S] {
	b := f.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	r := Result[S]{fabric: f, State: before}
	if i := slices.IndexFunc(b.dead, func(d DeadLetter) bool { return flow.EndpointOf(d.Stage) == aloneID }); i >= 0 {
		dead := b.dead[i]
		if b.dead = slices.Delete(b.dead, i, i+1); dead.Reason != string(flow.ReasonFailure) {
			r.Outcome.Kind, r.Err = Errs, cmp.Or(run.err, errors.New(dead.Error))
			return r
		}
	}
	if failure := b.failures[run.flowID]; failure != nil {
		r.Outcome.Kind, r.Err = Fails, new(mats.Failure(*failure))
	} else {
		r.describe(run.decision)
	}
	if run.err == nil {
		r.State = asReceived(run.state)
	}
	return r
}

// asReceived returns a state as the next stage would get it. One that cannot be sent
// stays as it is: the node reports that, if it has to be sent.
func asReceived[S any](state S) S {
	data, _ := jsonvalue.Marshal(&state)
	if received, err := jsonvalue.Unmarshal[S](data); err == nil {
		return received
	}
	return state
}
