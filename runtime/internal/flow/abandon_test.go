package flow

import (
	"testing"

	"github.com/google/uuid"
)

func TestAbandon(t *testing.T) {
	parked := Frame{To: "C.c:X", Context: Context{Return: Return{Wait: uuid.New()}}}
	timed := parked
	timed.Return.Deadline = 9
	for name, c := range map[string]struct {
		letter   Envelope
		holdsKey bool
		// to is empty if no message is needed.
		to       string
		keepData bool
	}{
		"a plain request":                   {},
		"a report":                          {letter: Envelope{Report: true}, holdsKey: true},
		"a flow that holds a key":           {holdsKey: true, to: "A.a", keepData: true},
		"a request that others may follow":  {letter: Envelope{Payload: Payload{Turn: &Turn{Key: "k"}}}, to: "A.a"},
		"an answer to a wait":               {letter: Envelope{Context: parked.Context}, to: "A.a"},
		"a request of a plain caller":       {letter: Envelope{Stack: []Frame{{To: "B.b:X"}}}},
		"a request of a parked caller":      {letter: Envelope{Stack: []Frame{parked}}, to: "C.c:X"},
		"a request beneath a parked caller": {letter: Envelope{Stack: []Frame{parked, {To: "B.b:X"}}}, to: "C.c:X"},
		"a request that will time out":      {letter: Envelope{Stack: []Frame{timed}}},
	} {
		c.letter.To, c.letter.Data, c.letter.Flow.ExpiresAt = "A.a", []byte(`1`), 5
		headers := map[string]string{}
		if c.holdsKey {
			headers[HeaderKey] = "k"
		}
		out, needed := Abandon(&c.letter, headers, 1)
		if needed != (c.to != "") {
			t.Errorf("%s: needed is %v", name, needed)
		} else if e := out.Envelope; needed && (out.Queue != c.to || (e.Data != nil) != c.keepData || (e.Failure == nil) != c.keepData || (e.Abort != nil) != (c.to == "A.a")) {
			t.Errorf("%s: %s gets %+v", name, out.Queue, e)
		}
	}
}
