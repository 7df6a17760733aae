package flow

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

func changesOf(t *testing.T, in *Envelope, now int64, decision Decision) Changes {
	t.Helper()
	changes, err := Apply(Run{In: in, Now: now}, decision)
	if err != nil {
		t.Fatal(err)
	}
	return changes
}

func TestExpiredFlowDoesNotWaitAgain(t *testing.T) {
	e := started(t, Initiation{To: "A.a", TimeToLive: 10})
	for _, decision := range []Decision{Await{Stage: "X", Timeout: 60_000}, Call{Stage: "X", Callee: "B.b", Modifiers: Modifiers{Timeout: 60_000}}} {
		if changes := changesOf(t, e, e.Flow.ExpiresAt, decision); changes.Wait != nil || len(changes.Messages) > 0 {
			t.Errorf("%T gave %+v", decision, changes)
		}
	}
}

func TestOnlyALoopOfQuickTimeoutsIsARunaway(t *testing.T) {
	for timeout, want := range map[int64]error{longPause - 1: jsonvalue.ErrUnsendable, longPause: nil} {
		e := started(t, Initiation{To: "A.a"})
		var err error
		for i := 0; i < MaxCalls+1 && err == nil; i++ {
			var changes Changes
			changes, err = Apply(Run{In: e}, Await{Stage: "X", Timeout: timeout})
			e = Rejoin(changes.Wait.Parked, changes.Messages[0].Envelope, nil)
		}
		if !errors.Is(err, want) {
			t.Errorf("timeouts of %d ms gave %v, want %v", timeout, err, want)
		}
	}
}

func TestWaitKeepsWhatACalleeDidToTheFlow(t *testing.T) {
	e := started(t, Initiation{To: "A.a", TimeToLive: 60_000})
	e.Calls = 500
	waiting := changesOf(t, e, 2, Call{Stage: "X", Callee: "B.b", Modifiers: Modifiers{Timeout: 5000}})
	timer, request := waiting.Messages[0].Envelope, waiting.Messages[1].Envelope
	booked := after(t, after(t, request, `1`, Call{Stage: "Y", Callee: "C.c", Modifiers: Modifiers{Undo: "C.undo"}}), `1`, Reply{})
	reply := after(t, after(t, booked, `1`, Next{Stage: "Z", After: longPause}), `1`, Reply{})
	joined := Rejoin(waiting.Wait.Parked, reply, nil)
	if joined.Flow.ExpiresAt != 0 || joined.Calls != 1 {
		t.Errorf("it expires at %d, and has made %d calls", joined.Flow.ExpiresAt, joined.Calls)
	}
	if joined.IdempotencyKey() == Rejoin(waiting.Wait.Parked, timer, nil).IdempotencyKey() {
		t.Error("the reply and the timeout have one idempotency key")
	}
}

func TestFullTraceHasAGathersAnswers(t *testing.T) {
	e := started(t, Initiation{To: "A.a", Flow: Identity{Trace: TraceFull}})
	e.Results = []Result{{Data: []byte(`1`)}, {Failure: &Failure{Code: "no"}}}
	if got := after(t, e, `1`, Next{Stage: "X"}).History[0].Data; string(got) != `[{"data":1},{"failure":{"code":"no","message":""}}]` {
		t.Errorf("the history has %s", got)
	}
}

func TestLargeUndoRequestTravelsOnce(t *testing.T) {
	e := started(t, Initiation{To: "A.a"})
	request := []byte(`"` + strings.Repeat("x", 2*maxReported) + `"`)
	e.Undos = []Undo{{To: "B.undo", Requests: []json.RawMessage{request}}}
	if body, err := json.Marshal(after(t, e, `1`, Fail{})); err != nil || len(body) > len(request)+1000 {
		t.Errorf("the undo has %d bytes (%v)", len(body), err)
	}
}
