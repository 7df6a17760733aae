package matstest

import (
	"encoding/json"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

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
