package flow

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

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
		Version: 1, ID: reply.ID, Flow: first.Flow, To: "A.a:Back", From: "B.b:More", SentAt: 2, Calls: 3,
		Path: []string{"A.a", "B.b", "B.b:More"}, Stack: []Frame{}, Context: Context{State: []byte(`"mine"`)}, Data: []byte(`2`),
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

type (
	opaque struct{ Raw string }
	chain  struct {
		*chain
		Text string
	}
)

func (*opaque) MarshalText() ([]byte, error) { return []byte("fine"), nil }

func TestMarshalRefusesWhatWouldChangeOnTheWire(t *testing.T) {
	type line struct{ Text string }
	type value struct {
		Ratio   float64
		When    time.Time
		Lines   []line
		Labels  map[string]any
		Raw     json.RawMessage
		Bytes   []byte
		Opaque  opaque
		Chain   *chain
		Skipped string `json:"-"`
		hidden  string
	}
	loop := &chain{}
	loop.chain = loop
	for want, v := range map[string]value{
		"NaN":                 {Ratio: math.NaN()},
		"year outside":        {When: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"value.Lines[1].Text": {Lines: []line{{"a"}, {"b\xff"}}},
		`value.Labels["k"]`:   {Labels: map[string]any{"k": "\xc3"}},
		`value.Labels["?"]`:   {Labels: map[string]any{"\xc3": 1}},
		"not valid UTF-8":     {Raw: []byte("\"\xff\"")},
		"": {
			Lines: []line{{"\ufffd"}, {`\ufffd`}}, Bytes: []byte{0xff}, Opaque: opaque{"\xff"}, Chain: loop,
			Skipped: "\xff", hidden: "\xff",
		},
	} {
		_, err := Marshal(&v)
		if want == "" && err != nil {
			t.Errorf("a harmless value was refused: %v", err)
		} else if want != "" && (!errors.Is(err, ErrUnsendable) || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
