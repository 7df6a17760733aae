package matstest

import (
	"encoding/json"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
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
	wait   driver.Wait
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
func (r Result[S]) AwaitsKey(key string) bool {
	return r.wait.ID == flow.AwaitID(r.fabric.prefix, flow.StageID(aloneID, r.Outcome.Stage), key)
}

// read works out the outcome from what the stage committed.
func (r *Result[S]) read(run *isolation) {
	f := r.fabric
	f.t.Helper()
	r.Outcome.Kind = Ends
	if len(run.waits) > 0 {
		r.wait = run.waits[0]
		_, name := flow.SplitStage(r.wait.Stage)
		r.Outcome = Outcome{Kind: Awaits, Stage: name}
	}
	var requests []json.RawMessage
	for _, row := range run.rows {
		if row.Message.To.Name == flow.ReleasedBlobsQueue {
			continue
		}
		e, err := flow.Decode(row.Message.Body)
		f.check(err)
		if e.Flow.ID.String() != run.flowID { // a send
			continue
		}
		r.Outcome, r.data = outcomeOf(e), e.Data
		switch {
		case e.Failure != nil:
			r.Err, r.data = new(mats.Failure(*e.Failure)), nil
		case r.Outcome.Kind == Gathers:
			requests = append(requests, e.Data)
		case !f.broker.hasCarried(row.Message):
			r.Outcome.After = time.Duration(row.Due.UnixMilli()-e.SentAt) * time.Millisecond
		}
	}
	if requests != nil {
		var err error
		r.data, err = json.Marshal(requests)
		f.check(err)
	}
}

func outcomeOf(e *flow.Envelope) Outcome {
	var caller flow.Frame
	if len(e.Stack) > 0 {
		caller = e.Stack[len(e.Stack)-1]
	}
	_, returnsTo := flow.SplitStage(caller.To)
	switch endpoint, name := flow.SplitStage(e.To); {
	case e.Failure != nil:
		return Outcome{Kind: Fails}
	case endpoint == callerID:
		return Outcome{Kind: Replies}
	case endpoint == aloneID:
		return Outcome{Kind: Moves, Stage: name}
	case returnsTo == "":
		return Outcome{Kind: GoesTo, Endpoint: endpoint}
	case caller.Return.Branches > 0:
		return Outcome{Kind: Gathers, Stage: returnsTo, Endpoint: endpoint}
	default:
		return Outcome{Kind: Calls, Stage: returnsTo, Endpoint: endpoint}
	}
}
