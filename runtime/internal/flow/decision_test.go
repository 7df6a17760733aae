package flow

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

func raw(values ...string) (all []json.RawMessage) {
	for _, value := range values {
		all = append(all, json.RawMessage(value))
	}
	return all
}

// summary describes a message in one line, leaving out what is empty.
func summary(m Outgoing) string {
	e, text := m.Envelope, m.Queue
	add := func(present bool, format string, args ...any) {
		if present {
			text += " " + fmt.Sprintf(format, args...)
		}
	}
	add(m.Kind != ToDurable, "(%s)", map[Destination]string{ToTransient: "transient", ToPrivate: "private", ToTopic: "topic"}[m.Kind])
	add(m.Due != 0, "due=%d", m.Due)
	add(e.Data != nil, "data=%s", e.Data)
	if e.Failure != nil {
		add(true, "failure=%s", e.Failure.Code)
	}
	add(e.State != nil, "state=%s", e.State)
	for _, caller := range slices.Backward(e.Stack) {
		add(true, "caller=%s", caller.To)
	}
	return text
}

func summaries(c Changes) (lines []string) {
	if c.Direct != nil {
		lines = append(lines, "direct "+summary(Outgoing{Envelope: c.Direct, Queue: c.Direct.To}))
	}
	if c.Wait != nil {
		lines = append(lines, "wait "+summary(Outgoing{Envelope: c.Wait.Parked, Queue: c.Wait.Parked.To}))
	}
	for _, m := range c.Messages {
		lines = append(lines, summary(m))
	}
	return lines
}

func TestWhatFollowsFromEachDecision(t *testing.T) {
	var (
		caller    = []Frame{{To: "Z.z:Back", Context: Context{State: []byte("9")}}}
		tail      = append(slices.Clip(caller), Frame{To: "Y.y", Context: Context{Return: Return{Tail: true}}})
		process   = []Frame{*CallFrame("app~replies.1", 50)}
		topic     = []Frame{{To: "Z.events", Topic: true}}
		unwinding = []Frame{{To: "Z.z", Context: Context{Return: Return{Unwinding: &Failure{}}}}}
		undos     = []Undo{{To: "B.undo", Requests: raw("5")}, {To: "C.undo", Requests: raw("6")}}
		one, no   = json.RawMessage("1"), Fail{Failure: Failure{Code: "no"}}
		timeout   = Modifiers{Timeout: 5}
	)
	for name, c := range map[string]struct {
		stack    []Frame
		undos    []Undo
		decision Decision
		want     string
	}{
		"call":                {caller, nil, Call{Stage: "X", Callee: "B.b", Request: one}, "B.b data=1 caller=A.a:X caller=Z.z:Back"},
		"call with a timeout": {caller, nil, Call{"X", "B.b", one, nil, timeout}, "wait A.a:X state=7 caller=Z.z:Back; A.a:X due=105 failure=timeout; B.b data=1 caller=A.a:X"},
		"next":                {caller, nil, Next{Stage: "X", Input: one}, "A.a:X data=1 state=7 caller=Z.z:Back"},
		"next, later":         {nil, nil, Next{Stage: "X", Input: one, After: 20}, "A.a:X due=120 data=1 state=7"},
		"next, directly":      {nil, nil, Next{Stage: "X", Input: one, Direct: true}, "direct A.a:X data=1 state=7"},
		"goto":                {caller, nil, Goto{"B.b", one, nil}, "B.b data=1 caller=Z.z:Back"},
		"goto with undos":     {caller, undos, Goto{"B.b", one, nil}, "B.b data=1 caller=A.a caller=Z.z:Back"},
		"gather":              {nil, nil, Gather{"X", "B.b", raw("1", "2"), nil, Modifiers{}}, "wait A.a:X state=7; B.b data=1 caller=A.a:X; B.b data=2 caller=A.a:X"},
		"gather of nothing":   {nil, nil, Gather{"X", "B.b", nil, nil, timeout}, "A.a:X state=7"},
		"await":               {nil, nil, Await{Stage: "X"}, "wait A.a:X state=7"},
		"await with timeout":  {nil, nil, Await{Stage: "X", Timeout: 5}, "wait A.a:X state=7; A.a:X due=105 failure=timeout"},
		"reply":               {caller, undos, Reply{one}, "Z.z:Back data=1 state=9"},
		"reply after a goto":  {tail, nil, Reply{one}, "Z.z:Back data=1 state=9"},
		"reply to a process":  {process, nil, Reply{one}, "app~replies.1 (private) data=1"},
		"reply to a topic":    {topic, nil, Reply{one}, "Z.events (topic) data=1"},
		"reply to nobody":     {nil, nil, Reply{one}, ""},
		"end":                 {nil, nil, End{}, ""},
		"end of an undo":      {unwinding, nil, End{}, "Z.z"},
		"fail":                {caller, nil, no, "Z.z:Back failure=no state=9"},
		"fail after a goto":   {tail, nil, no, "Y.y failure=no caller=Z.z:Back"},
		"fail to nobody":      {nil, nil, no, "A.a~dead data=0 failure=no state=7"},
		"fail to a topic":     {topic, nil, no, "A.a~dead data=0 failure=no state=7"},
		"fail with undos":     {caller, undos, no, "C.undo data=6 caller=A.a caller=Z.z:Back"},
	} {
		in := started(t, Initiation{To: "A.a", Data: []byte("0")})
		in.Stack, in.Undos = c.stack, c.undos
		before := encoded(t, in)
		changes, err := Apply(Run{In: in, State: []byte("7"), Now: 100}, c.decision)
		if got := strings.Join(summaries(changes), "; "); got != c.want || err != nil {
			t.Errorf("%s gave %q (%v), want %q", name, got, err, c.want)
		}
		if encoded(t, in) != before {
			t.Errorf("%s changed the incoming message, which a retry needs", name)
		}
	}
}

func encoded(t *testing.T, e *Envelope) string {
	t.Helper()
	body, err := Encode(e)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestDecisionsThatCannotBeSent(t *testing.T) {
	deep := slices.Repeat([]Frame{{To: "Z.z"}}, MaxDepth)
	for name, c := range map[string]struct {
		run      Run
		decision Decision
		want     string
	}{
		"a call too deep":          {Run{In: &Envelope{Stack: deep}}, Call{}, "runaway recursion"},
		"a gather too deep":        {Run{In: &Envelope{Stack: deep}}, Gather{Requests: raw("1")}, "runaway recursion"},
		"a move too many":          {Run{In: &Envelope{Trail: Trail{Calls: MaxCalls}}}, Next{}, "runaway loop"},
		"a direct move too many":   {Run{In: &Envelope{Trail: Trail{Calls: MaxCalls}}}, Next{Direct: true}, "runaway loop"},
		"an await too many":        {Run{In: &Envelope{Trail: Trail{Calls: MaxCalls}}}, Await{}, "runaway loop"},
		"an end with a caller":     {Run{In: &Envelope{Stack: deep[:1]}}, End{}, "Z.z waits for a reply"},
		"an await with attachment": {Run{In: &Envelope{}, Attachments: []Attachment{{}}}, Await{}, "attach to the Resume"},
	} {
		if _, err := Apply(c.run, c.decision); !errors.Is(err, jsonvalue.ErrUnsendable) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestEachKindOfFlowHasItsQueue(t *testing.T) {
	timer := Context{Return: Return{Timer: uuid.New()}}
	for _, c := range []struct {
		e           Envelope
		want        string
		dispensable bool
	}{
		{Envelope{}, "A.a", false},
		{Envelope{Flow: Identity{Interactive: true}}, "A.a~interactive", false},
		{Envelope{Flow: Identity{ExpiresAt: 9}}, "A.a~transient (transient)", true},
		{Envelope{Flow: Identity{ExpiresAt: 9, Interactive: true}}, "A.a~express (transient)", true},
		{Envelope{Flow: Identity{ExpiresAt: 9}, Context: timer}, "A.a", false},
		{Envelope{Flow: Identity{ExpiresAt: 9}, Event: true}, "A.a (topic)", true},
		{Envelope{Flow: Identity{Interactive: true}, Event: true}, "A.a (topic)", false},
	} {
		c.e.To = "A.a"
		if out := route(&c.e); summary(out) != c.want || out.Dispensable() != c.dispensable || c.e.Expired(8) || c.e.Expired(9) != c.dispensable {
			t.Errorf("%+v goes to %s, and is dispensable: %v", c.e, summary(out), out.Dispensable())
		}
	}
}

func TestATraceKeepsAsMuchAsItsLevelAsks(t *testing.T) {
	large := `"` + strings.Repeat("x", maxRemembered) + `"`
	for level, want := range map[Trace][2]int{TraceMinimal: {0, 0}, TraceCompact: {maxPath, 0}, TraceFull: {maxPath, maxPath}} {
		e := started(t, Initiation{To: "A.a", Flow: Identity{Trace: level}})
		for range 2 * maxPath {
			e = after(t, e, large, Next{Stage: "X", Input: []byte("1")})
		}
		if got := [2]int{len(e.Path), len(e.History)}; got != want {
			t.Errorf("level %d keeps %v stages and inputs, want %v", level, got, want)
		}
		for _, past := range e.History {
			if diff := cmp.Diff(Past{SentAt: 2, Data: []byte("1")}, past); diff != "" {
				t.Fatalf("an entry of the history (-want +got):\n%s", diff)
			}
		}
	}
}

func TestTheTargetOfAGotoWithUndosRepliesToTheOriginalCaller(t *testing.T) {
	e := started(t, Initiation{To: "A.a", ReplyTo: &Frame{To: "Z.z"}})
	e.Undos = []Undo{{"C.undo", raw("1")}}
	request := after(t, e, ``, Goto{Target: "B.b"})
	wantChanges(t, changesOf(t, request, 2, Reply{[]byte("2")}), "Z.z data=2")
	wantChanges(t, unwind(t, after(t, request, ``, Fail{})), "C.undo data=1 caller=A.a caller=Z.z")
}

func TestCarriesStateAgreesWithTheMessages(t *testing.T) {
	const state = `"the state"`
	for _, stack := range [][]Frame{nil, {{To: "B.b"}}, {{To: "B.topic", Topic: true}}} {
		for _, undos := range [][]Undo{nil, {{To: "C.undo", Requests: []json.RawMessage{[]byte("1")}}}} {
			for _, decision := range []Decision{Reply{}, Goto{Target: "C.c"}, Fail{}, Next{Stage: "Next"}, Call{Stage: "Next", Callee: "C.c"}} {
				in := started(t, Initiation{To: "A.a"})
				in.Stack, in.Undos = stack, undos
				changes, err := Apply(Run{In: in, State: []byte(state)}, decision)
				carried := false
				for _, m := range changes.Messages {
					e := m.Envelope
					carried = carried || string(e.State) == state || len(e.Stack) > 0 && string(e.Stack[len(e.Stack)-1].State) == state
				}
				if err != nil || CarriesState(in, decision) != carried {
					t.Errorf("%T with the stack %v and the undos %v: carried is %v, %v", decision, stack, undos, carried, err)
				}
			}
		}
	}
}
