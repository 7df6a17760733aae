package flow

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
)

func keyedAt(t *testing.T, stage string) *Envelope {
	e := started(t, Initiation{To: stage})
	e.Key = "k"
	return e
}

func applied(t *testing.T, in *Envelope, decision Decision) Changes {
	t.Helper()
	changes, err := Apply(Run{In: in, State: json.RawMessage(`1`), Now: 2}, decision)
	if err != nil {
		t.Fatal(err)
	}
	return changes
}

func TestCheckKey(t *testing.T) {
	for key, want := range map[string]string{
		"k": "", " ": "", strings.Repeat("é", MaxKey/2): "",
		"": "empty", strings.Repeat("é", MaxKey/2) + "k": "257 bytes", "a\x00": "NUL", "\xff": "UTF-8",
	} {
		if err := CheckKey(key); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", key, err, want)
		}
	}
}

func TestKeyedFlowIsParkedUntilItEnds(t *testing.T) {
	requests := []json.RawMessage{[]byte(`1`), []byte(`2`)}
	for name, c := range map[string]struct {
		decision Decision
		undos    []Undo
		// activity is empty if the flow gives up its key.
		activity Activity
	}{
		"next":              {decision: Next{Stage: "X"}, activity: Ready},
		"after":             {decision: Next{Stage: "X", After: 5}, activity: Sleeping},
		"call":              {decision: Call{Stage: "X", Callee: "B.b"}, activity: Calling},
		"gather":            {decision: Gather{Stage: "X", Callee: "B.b", Requests: requests}, activity: Calling},
		"gather of nothing": {decision: Gather{Stage: "X", Callee: "B.b"}, activity: Ready},
		"await":             {decision: Await{Stage: "X", Key: "a"}, activity: Awaiting},
		"undo":              {decision: Fail{}, undos: []Undo{{"B.undo", requests[:1]}}, activity: Calling},
		"undos":             {decision: Fail{}, undos: []Undo{{"B.undo", requests}}, activity: Calling},
		"fail":              {decision: Fail{}},
		"reply":             {decision: Reply{}},
		"goto":              {decision: Goto{Target: "B.b"}},
		"goto with undos":   {decision: Goto{Target: "B.b"}, undos: []Undo{{"B.undo", requests}}},
	} {
		in := keyedAt(t, "A.a")
		in.Undos = c.undos
		changes := applied(t, in, c.decision)
		if wait := changes.Wait; (wait == nil) != (c.activity == "") || wait != nil && (wait.Activity != c.activity || wait.Parked.Key != "k") {
			t.Errorf("%s: the wait is %+v, want one that is %q", name, wait, c.activity)
		}
		for _, m := range changes.Messages {
			if _, err := Decode([]byte(encoded(t, m.Envelope))); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			if e := m.Envelope; e.Key != "" || len(e.Stack) > 0 && e.Stack[len(e.Stack)-1].Key != "" {
				t.Errorf("%s: the key left with the message to %s", name, e.To)
			}
		}
	}
}

func TestWakeUpRestoresTheParkedMessage(t *testing.T) {
	own := keyedAt(t, "A.a:X")
	own.State, own.Data, own.Attachments = []byte(`1`), []byte(`2`), []Attachment{{Name: "file"}}
	wake, wait := ParkOwn(route(own))
	if Arrive(wake.Envelope.Return, WaitState{Exists: true, Timer: wait.Timer}) != Won {
		t.Error("the wake-up does not win its wait")
	}
	if diff := cmp.Diff(own, Rejoin(wait.Parked, wake.Envelope, nil)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestCancellationUndoesEachSuccessThatTheWaitHasKept(t *testing.T) {
	success := func(branch int, data string) *Envelope {
		return &Envelope{Context: Context{Return: Return{Branch: branch}}, Payload: Payload{Data: []byte(data)}}
	}
	failure := &Envelope{Context: Context{Return: Return{Branch: 1}}, Payload: Payload{Failure: &Failure{}}}
	for name, c := range map[string]struct {
		branches int
		answers  []*Envelope
		undone   []string
	}{
		"a call":                     {},
		"a call whose stage failed":  {answers: []*Envelope{success(0, "7")}, undone: []string{"7"}},
		"a gather":                   {branches: 3},
		"a gather with some answers": {branches: 4, answers: []*Envelope{success(0, "7"), failure, success(3, "8")}, undone: []string{"7", "8"}},
	} {
		parked := keyedAt(t, "A.a:X")
		parked.Return = Return{Branches: c.branches, Undo: "B.undo"}
		in, decision := Receive(Rejoin(parked, Cancellation(parked, c.answers, "me", 2), c.answers), true)
		if fail, _ := decision.(Fail); fail.Failure.Code != CodeCancelled {
			t.Fatalf("%s: a stage that catches gets the decision %+v", name, decision)
		}
		var undone []string
		for _, m := range applied(t, in, decision).Messages { // With no caller, there is no report either.
			undone = append(undone, string(m.Envelope.Data))
		}
		if diff := cmp.Diff(c.undone, undone); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestHeldResumeKeepsWhatIsLeftOfItsDelay(t *testing.T) {
	for _, c := range []struct{ after, claimedAt, due int64 }{{0, 20, 0}, {50, 20, 60}, {50, 70, 0}} {
		held := HoldResume(Initiation{Flow: Identity{ID: uuid.New(), App: "web"}, Data: []byte(`1`), After: c.after}, uuid.New(), 100, 10)
		out, wait := ResumeHeld(started(t, Initiation{To: "A.a:X"}), held.Envelope, c.claimedAt)
		if e := out.Envelope; held.Due != 110 || out.Due != c.due || wait != nil || e.From != "web" || string(e.Data) != "1" {
			t.Errorf("%+v: it is held until %d, and gives %+v at %d", c, held.Due, e, out.Due)
		}
	}
}
