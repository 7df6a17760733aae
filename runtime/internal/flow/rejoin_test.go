package flow

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
)

func TestAGatherJoinsItsAnswersInOrderAndFillsTheGapsWithTheTimeout(t *testing.T) {
	e := started(t, Initiation{To: "A.a", TimeToLive: 1000, Properties: properties{"a": []byte("0")}})
	waiting := changesOf(t, e, 2, Gather{Stage: "X", Callee: "B.b", Requests: raw("1", "2", "3"), Modifiers: Modifiers{Timeout: 5}})
	timer := waiting.Messages[0].Envelope
	third, first := after(t, waiting.Messages[3].Envelope, ``, Reply{[]byte("30")}), after(t, waiting.Messages[1].Envelope, ``, Reply{[]byte("10")})
	third.Properties, third.Attachments = WithProperty(third.Properties, "a", []byte("3")), []Attachment{{Name: "file"}}
	first.Flow.ExpiresAt = 0
	stray := &Envelope{Context: Context{Return: Return{Branch: 3}}}

	joined := Rejoin(waiting.Wait.Parked, timer, []*Envelope{third, first, stray})
	want := *waiting.Wait.Parked
	want.Results = []Result{{Data: []byte("10")}, {Failure: timer.Failure}, {Data: []byte("30")}}
	want.Properties, want.Attachments, want.Flow.ExpiresAt = properties{"a": []byte("3")}, []Attachment{{Name: "2/file"}}, 0
	if diff := cmp.Diff(&want, joined); diff != "" {
		t.Errorf("the joined message (-want +got):\n%s", diff)
	}
	if string(e.Properties["a"]) != "0" {
		t.Error("the parked message's properties were changed")
	}
	if again := overTheWire(t, joined); again.Version != NewestVersion || !cmp.Equal(again.Results, want.Results) {
		t.Errorf("as a dead letter it has version %d and the answers %v", again.Version, again.Results)
	}
}

func TestABranchCanSetTheFirstProperty(t *testing.T) {
	parked, part := &Envelope{Context: Context{Return: Return{Branches: 1}}}, &Envelope{Properties: properties{"a": []byte("1")}}
	if got := Rejoin(parked, part, []*Envelope{part}).Properties; !cmp.Equal(got, part.Properties) {
		t.Errorf("the properties are %s", got)
	}
}

func TestTheWaitOfANonPersistentFlowEndsWhenTheFlowExpires(t *testing.T) {
	for timeout, due := range map[int64]int64{0: 101, 50: 52, 500: 101} {
		changes := changesOf(t, started(t, Initiation{To: "A.a", TimeToLive: 100}), 2, Await{Stage: "X", Timeout: timeout})
		if timer := changes.Messages[0]; timer.Due != due || timer.Timer != changes.Wait.Timer || timer.Dispensable() {
			t.Errorf("a timeout of %d gave %s, want a durable timer at %d", timeout, summary(timer), due)
		}
	}
}

func TestResumeContinuesAnAwait(t *testing.T) {
	e := started(t, Initiation{To: "A.a", Properties: properties{"a": []byte("1")}})
	wait := changesOf(t, e, 2, Await{"X", "p.", "key", 0}).Wait
	if wait.ID != uuid.MustParse("a373ab3c-d3cf-5965-b8cd-94ff3902c30e") || !IsAwait(wait.ID, wait.Parked) { // databases hold this id
		t.Errorf("the wait has the id %v", wait.ID)
	}
	if gather := changesOf(t, e, 2, Gather{Stage: "X", Requests: raw("1")}).Wait; IsAwait(gather.ID, gather.Parked) {
		t.Error("a gather passes for an await")
	}
	out := Resume(wait.Parked, Initiation{Flow: Identity{App: "other"}, Data: []byte("5"), Properties: properties{"b": []byte("2")}, After: 7}, 100)
	want := *wait.Parked
	want.From, want.SentAt, want.Calls, want.Resumed, want.Data = "other", 100, 1, true, []byte("5")
	want.Properties = properties{"a": []byte("1"), "b": []byte("2")}
	if diff := cmp.Diff(Outgoing{Envelope: &want, Queue: "A.a:X", Due: 107}, out); diff != "" {
		t.Errorf("the message (-want +got):\n%s", diff)
	}
}

func TestARequestKnowsItsCallersEvenWhenTheyAreParked(t *testing.T) {
	calling := func(e *Envelope, timeout int64) *Envelope {
		messages := changesOf(t, e, 2, Call{Stage: "X", Callee: "B.b", Modifiers: Modifiers{Timeout: timeout}}).Messages
		return messages[len(messages)-1].Envelope
	}
	sent, called := started(t, Initiation{To: "A.a"}), started(t, Initiation{To: "A.a", ReplyTo: CallFrame("app~replies.1", 50)})
	for name, c := range map[string]struct {
		e    *Envelope
		want Callers
	}{
		"no timeout":                 {calling(sent, 0), Callers{}},
		"a process":                  {calling(called, 0), Callers{Deadline: 50, Call: "app~replies.1"}},
		"a parked process":           {calling(called, 100), Callers{Deadline: 50, Call: "app~replies.1"}},
		"an earlier, parked timeout": {calling(calling(called, 10), 100), Callers{Deadline: 12, Call: "app~replies.1"}},
		"an older version's Call":    {&Envelope{Stack: []Frame{{To: "q", Private: true}}}, Callers{Call: "q", Unknown: true}},
		"an older version's wait":    {&Envelope{Context: Context{Return: Return{Wait: uuid.New()}}}, Callers{Unknown: true}},
	} {
		if got := c.e.Callers(); got != c.want {
			t.Errorf("with %s the callers are %+v, want %+v", name, got, c.want)
		}
	}
}
