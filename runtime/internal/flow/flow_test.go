package flow

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
)

func started(t testing.TB, in Initiation) *Envelope {
	t.Helper()
	in.Flow.ID, in.Flow.App = uuid.Must(uuid.NewV7()), "app"
	first, err := Start(in, 1)
	if err != nil {
		t.Fatal(err)
	}
	return first.Envelope
}

func after(t testing.TB, in *Envelope, state string, decision Decision) *Envelope {
	t.Helper()
	out, err := Apply(Run{In: in, State: json.RawMessage(state), Now: 2}, decision)
	if err != nil || len(out.Messages) != 1 {
		t.Fatalf("got %d messages and error %v", len(out.Messages), err)
	}
	return out.Messages[0].Envelope
}

func TestCalleeSeesNoStateAndCallerGetsItsOwnBack(t *testing.T) {
	first := started(t, Initiation{To: "A.a"})
	request := after(t, first, `"mine"`, Call{Stage: "Back", Callee: "B.b", Request: []byte(`1`)})
	if request.To != "B.b" || request.State != nil {
		t.Errorf("the request is %+v", request)
	}
	reply := after(t, after(t, request, `"theirs"`, Next{Stage: "More"}), `"theirs"`, Reply{Data: []byte(`2`)})
	want := &Envelope{
		Version: 1, ID: reply.ID, Flow: first.Flow, To: "A.a:Back", From: "B.b:More", SentAt: 2, Trail: Trail{Calls: 3, Path: []string{"A.a", "B.b", "B.b:More"}}, Stack: []Frame{}, Context: Context{State: []byte(`"mine"`)}, Payload: Payload{Data: []byte(`2`)},
	}
	if diff := cmp.Diff(want, reply); diff != "" {
		t.Errorf("the reply (-want +got):\n%s", diff)
	}
}

func TestIDsRepeatOnlyForTheSameStep(t *testing.T) {
	e := started(t, Initiation{To: "A.a"})
	if a, b := after(t, e, `1`, Next{Stage: "X"}), after(t, e, `2`, Call{Stage: "Y", Callee: "B.b"}); a.ID != b.ID {
		t.Error("two runs of one stage gave different ids, and so could fork the flow")
	}
	seen := map[uuid.UUID]bool{}
	for range 1000 {
		if seen[e.ID] || e.ID.Version() != 7 {
			t.Fatalf("id %v is repeated or not time-ordered", e.ID)
		}
		seen[e.ID] = true
		e = after(t, e, `1`, Next{Stage: "X"})
	}
}

func TestLongLineageKeepsItsEnds(t *testing.T) {
	e := started(t, Initiation{To: "A.a", Flow: Identity{TraceID: "root"}})
	for range 1000 {
		e = started(t, Initiation{To: "A.a", Flow: Identity{TraceID: "child"}, Parent: e})
	}
	if id := e.Flow.TraceID; len(id) > MaxTraceID || !strings.HasPrefix(id, "root|…|") || !strings.HasSuffix(id, "|child") {
		t.Errorf("trace id is %q", id)
	}
}
