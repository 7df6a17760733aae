package flow

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

type properties = map[string]json.RawMessage

func TestTheFirstMessageOfAFlow(t *testing.T) {
	id := uuid.MustParse("019b7a52-0c00-7000-8000-000000000001")
	parent := &Envelope{To: "P.p:X", Trail: Trail{Calls: 4}, Flow: Identity{TraceID: "root"}, Properties: properties{"a": []byte("1"), "b": []byte("1")}}
	for name, c := range map[string]struct {
		in     Initiation
		goes   string
		change func(*Envelope)
	}{
		"plain":      {Initiation{}, "A.a", func(*Envelope) {}},
		"a trace id": {Initiation{Flow: Identity{TraceID: "mine"}}, "A.a", func(e *Envelope) { e.Flow.TraceID = "mine" }},
		"an event":   {Initiation{Event: true}, "A.a (topic)", func(e *Envelope) { e.Event = true }},
		"a request":  {Initiation{ReplyTo: &Frame{To: "Z.z"}}, "A.a caller=Z.z", func(e *Envelope) { e.Stack = []Frame{{To: "Z.z"}} }},
		"non-persistent, later": {
			Initiation{After: 20, TimeToLive: 5}, "A.a~transient (transient) due=120", func(e *Envelope) { e.Flow.ExpiresAt = 125 },
		},
		"non-persistent, with a key": {Initiation{IdempotencyKey: "k", TimeToLive: 5}, "A.a~transient (transient)", func(e *Envelope) {
			e.ID, e.Repeats, e.Flow.ExpiresAt = uuid.MustParse("fea7a1f1-2063-5c35-8469-8a810c8c0c4d"), true, 105 // inboxes hold this id
		}},
		"a child": {Initiation{Parent: parent, Properties: properties{"b": []byte("2")}}, "A.a", func(e *Envelope) {
			e.From, e.Calls, e.Flow.TraceID, e.Flow.Initiator = "P.p:X", 5, "root", "P.p:X"
			e.Properties = properties{"a": []byte("1"), "b": []byte("2")}
		}},
	} {
		c.in.To, c.in.Flow.ID, c.in.Flow.App = "A.a", id, "app"
		want := &Envelope{Version: 1, ID: id, To: "A.a", From: "app", SentAt: 100, Trail: Trail{Calls: 1}, Flow: Identity{ID: id, TraceID: id.String(), App: "app", StartedAt: 100}}
		c.change(want)
		first, err := Start(c.in, 100)
		if diff := cmp.Diff(want, first.Envelope); err != nil || diff != "" || summary(first) != c.goes {
			t.Errorf("%s goes to %s (%v); the envelope (-want +got):\n%s", name, summary(first), err, diff)
		}
	}
}

func TestStartsThatAreRefused(t *testing.T) {
	for name, in := range map[string]Initiation{
		"a long trace id":       {Flow: Identity{TraceID: strings.Repeat("x", MaxTraceID+1)}},
		"a binary initiator":    {Flow: Identity{Initiator: "\xff"}},
		"an endless succession": {Parent: &Envelope{Trail: Trail{Calls: MaxCalls}}},
	} {
		if _, err := Start(in, 1); !errors.Is(err, jsonvalue.ErrUnsendable) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
