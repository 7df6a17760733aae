package matstest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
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
	if run.err != nil && fault.From(run.err).RetryAfter > 0 {
		r.Outcome.Kind, r.Err = Errs, run.err
	} else if failure := b.failures[run.flowID]; failure != nil {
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

// A Kind is a way for a stage to end.
type Kind string

// The kinds of [Outcome].
const (
	Calls   Kind = "calls"
	Gathers Kind = "gathers"
	// Moves goes on to a stage that "takes" an input. A gather of no requests is
	// such a move too.
	Moves   Kind = "moves"
	Awaits  Kind = "awaits"
	GoesTo  Kind = "goes to"
	Replies Kind = "replies"
	Ends    Kind = "ends"
	// Fails gives the caller a failure, by f.Fail or as the stage's error.
	Fails Kind = "fails"
	// Errs is any other error, a panic, or a missing outcome.
	Errs Kind = "errs"
)

// An Outcome is how a stage ended. Compare it with ==.
type Outcome struct {
	Kind Kind
	// Stage is the name of the stage where the flow continues, such as "Charge".
	Stage string
	// Endpoint is the one that is called, gathered from or gone to.
	Endpoint string
	// Direct and After are the options of a move.
	Direct bool
	After  time.Duration
}

// A Result is what came of [RunStage].
type Result[S any] struct {
	Outcome Outcome
	// State is as the next stage would get it. After a rollback it is unchanged.
	State S
	// Err is set for [Errs], and for [Fails], where it is the *mats.Failure.
	Err error

	fabric *Fabric
	data   json.RawMessage
	key    string
}

// Value returns what an outcome carries: the request, the requests of a gather as
// a slice, the input of the next stage, or the reply. It ends the test if there is
// none, or if it does not decode as a T.
func Value[T, S any](r Result[S]) T {
	f := r.fabric
	f.t.Helper()
	if r.data == nil {
		f.t.Fatalf("matstest: the outcome %+v carries no value (error: %v)", r.Outcome, r.Err)
	}
	value, err := jsonvalue.Unmarshal[T](r.data)
	f.check(err)
	return value
}

// AwaitsKey reports whether the stage parked its flow under the given key.
func (r Result[S]) AwaitsKey(key string) bool { return r.Outcome.Kind == Awaits && r.key == key }

// describe fills in the outcome of a decision that is no failure.
func (r *Result[S]) describe(decision flow.Decision) {
	switch d := decision.(type) {
	case flow.Call:
		r.Outcome, r.data = Outcome{Kind: Calls, Stage: d.Stage, Endpoint: d.Callee}, d.Request
	case flow.Gather:
		if r.Outcome = (Outcome{Kind: Moves, Stage: d.Stage}); len(d.Requests) > 0 {
			r.Outcome.Kind, r.Outcome.Endpoint = Gathers, d.Callee
			r.data, _ = json.Marshal(d.Requests) // each is valid JSON
		}
	case flow.Next:
		r.Outcome, r.data = Outcome{Kind: Moves, Stage: d.Stage, Direct: d.Direct, After: time.Duration(max(d.After, 0)) * time.Millisecond}, d.Input
	case flow.Await:
		r.Outcome, r.key = Outcome{Kind: Awaits, Stage: d.Stage}, d.Key
	case flow.Goto:
		r.Outcome, r.data = Outcome{Kind: GoesTo, Endpoint: d.Target}, d.Request
	case flow.Reply:
		r.Outcome.Kind, r.data = Replies, d.Data
	default:
		r.Outcome.Kind = Ends
	}
}
