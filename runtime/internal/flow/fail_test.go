package flow

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func wantChanges(t *testing.T, changes Changes, want string) {
	t.Helper()
	if got := strings.Join(summaries(changes), "; "); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// unwind returns what follows from an answer on which the stage's code has no say.
func unwind(t *testing.T, answer *Envelope) Changes {
	t.Helper()
	in, decision := Receive(answer, true)
	if decision == nil {
		t.Fatal("the stage is to run")
	}
	return changesOf(t, in, 2, decision)
}

func TestWhetherAStageRunsOnAnAnswer(t *testing.T) {
	no, earlier := &Failure{Code: "no"}, &Failure{Code: "earlier"}
	mixed := []Result{{Data: []byte("1")}, {Failure: no}, {Data: []byte("3")}, {Failure: earlier}}
	for name, c := range map[string]struct {
		e       Envelope
		r       Return
		catches bool
		fails   string
		undos   []Undo
	}{
		"a reply":                {e: Envelope{Payload: Payload{Data: []byte("1")}}},
		"a reply with an undo":   {e: Envelope{Payload: Payload{Data: []byte("1")}}, r: Return{Undo: "B.undo"}, undos: []Undo{{"B.undo", raw("1")}}},
		"a failure":              {e: Envelope{Payload: Payload{Failure: no}}, r: Return{Undo: "B.undo"}, fails: "no"},
		"a caught failure":       {e: Envelope{Payload: Payload{Failure: no}}, catches: true},
		"the failure of a goto":  {e: Envelope{Payload: Payload{Failure: no}}, r: Return{Tail: true}, catches: true, fails: "no"},
		"the reply of an undo":   {r: Return{Unwinding: earlier}, catches: true, fails: "earlier"},
		"the failure of an undo": {e: Envelope{Payload: Payload{Failure: no}}, r: Return{Unwinding: earlier}, fails: "earlier"},
		"a partly failed gather": {e: Envelope{Payload: Payload{Results: mixed}}, r: Return{Branches: 4, Undo: "B.undo"}, fails: "no", undos: []Undo{{"B.undo", raw("1", "3")}}},
		"a gather with a catch":  {e: Envelope{Payload: Payload{Results: mixed}}, r: Return{Branches: 4}, catches: true},
	} {
		c.e.Return = c.r
		in, decision := Receive(&c.e, c.catches)
		if fail, _ := decision.(Fail); fail.Failure.Code != c.fails || !cmp.Equal(in.Undos, c.undos) || !cmp.Equal(in.Return, Return{}) {
			t.Errorf("%s gave the decision %+v, with %+v", name, decision, in.Context)
		}
	}
	if in, _ := Receive(&Envelope{Context: Context{Return: Return{Branches: 2}}}, false); len(in.Results) != 2 {
		t.Error("a gather without its answers passes for a gather of nothing")
	}
}

func TestUndosRunLastFirstAndThenTheCallerGetsTheFailure(t *testing.T) {
	e := started(t, Initiation{To: "A.a", ReplyTo: &Frame{To: "Z.z"}})
	e.Undos, e.Calls = []Undo{{"B.undo", raw("1")}, {"C.undo", raw("2")}}, MaxCalls
	attached := []Attachment{{Name: "why", Size: 2, Data: []byte("hi")}}
	changes, err := Apply(Run{In: e, Attachments: attached}, Fail{Failure: Failure{Code: "no"}})
	if err != nil {
		t.Fatal(err)
	}
	wantChanges(t, changes, "C.undo data=2 caller=A.a caller=Z.z")

	changes = unwind(t, after(t, changes.Messages[0].Envelope, ``, Fail{Failure: Failure{"stuck", "it will not"}}))
	wantChanges(t, changes, "B.undo data=1 caller=A.a caller=Z.z; A.a~dead data=2 failure=stuck")
	report := changes.Messages[1]
	if report.Headers[HeaderError] != "the undo C.undo failed: stuck: it will not" || report.Headers[HeaderReason] != "failure" ||
		!report.Envelope.Report || report.Envelope.ID == changes.Messages[0].Envelope.ID {
		t.Errorf("the report is %+v, with %v", report.Envelope, report.Headers)
	}

	changes = unwind(t, after(t, changes.Messages[0].Envelope, ``, End{}))
	wantChanges(t, changes, "Z.z failure=no")
	if diff := cmp.Diff(attached, changes.Messages[0].Envelope.Attachments); diff != "" {
		t.Errorf("the failure's attachments (-want +got):\n%s", diff)
	}
}

func TestTheSuccessesOfAGatherAreUndoneSideBySide(t *testing.T) {
	e := started(t, Initiation{To: "A.a", ReplyTo: &Frame{To: "Z.z"}})
	e.Undos = []Undo{{"B.undo", raw("1", "2")}}
	changes := changesOf(t, e, 2, Fail{Failure: Failure{Code: "no"}})
	wantChanges(t, changes, "wait A.a caller=Z.z; B.undo data=1 caller=A.a; B.undo data=2 caller=A.a")
	done := after(t, changes.Messages[0].Envelope, ``, End{})
	failed := after(t, changes.Messages[1].Envelope, ``, Fail{Failure: Failure{Code: "stuck"}})
	wantChanges(t, unwind(t, Rejoin(changes.Wait.Parked, done, []*Envelope{failed, done})), "Z.z failure=no; A.a~dead data=2 failure=stuck")
}

func TestAFailedUndoWhoseRequestWasLeftOutIsStillReported(t *testing.T) {
	e := started(t, Initiation{To: "A.a", ReplyTo: &Frame{To: "Z.z"}})
	e.Failure, e.Return = &Failure{Code: "stuck"}, Return{Unwinding: &Failure{Code: "no"}, Undoing: &Undo{To: "B.undo"}}
	wantChanges(t, unwind(t, e), "Z.z failure=no; A.a~dead failure=stuck")
}

func TestOnlyALateSuccessIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		failure *Failure
		undo    string
		want    string
		drops   bool
	}{
		"with an undo":    {nil, "B.undo", "B.undo data=1", false},
		"without an undo": {nil, "", "", true},
		"a failure":       {&Failure{}, "B.undo", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			e := started(t, Initiation{To: "A.a", Data: []byte("1")})
			e.Failure, e.Return.Undo = c.failure, c.undo
			wantChanges(t, changesOf(t, e, 2, Late{}), c.want)
			if (Late{}).DropsSuccess(e) != c.drops {
				t.Errorf("DropsSuccess is not %v", c.drops)
			}
		})
	}
}
