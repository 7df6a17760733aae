package flow

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

const (
	someID = "019b7a52-0c00-7000-8000-000000000001"
	// leastFields are those that every envelope needs.
	leastFields = `{"v":1,"id":"` + someID + `","flow":{"id":"` + someID + `"},"to":"A.a"`
)

func TestTheWireFormatIsFrozen(t *testing.T) {
	id, one, failure := uuid.MustParse(someID), []byte("1"), &Failure{"c", "m"}
	e := &Envelope{
		Version: 1, ID: id, Flow: Identity{id, "t", "app", "v", "i", 1, TraceFull, true, 2}, To: "A.a",
		Event: true, Report: true, Repeats: true, Resumed: true, From: "B.b", SentAt: 3, DueAt: 4, Trail: Trail{Calls: 5, Path: []string{"B.b"}, History: []Past{{6, one, one, failure}}}, Properties: properties{"p": one},
		Stack: []Frame{{"Z.z", true, true, 7, Context{State: one}}},
		Context: Context{one, []Undo{{"B.undo", raw("1")}}, Return{
			id, id, 8, &Callers{9, "q", true, nil}, 2, 1, "C.undo", failure, &Undo{"D.undo", raw("1")}, map[string][]byte{"e": one}, true, false, nil,
		}, ""},
		Payload: Payload{Attachments: []Attachment{{Name: "a", Size: 2, Data: []byte("hi")}, {Name: "b", Blob: "key", Data: []byte{}}}, Failure: failure, Data: one},
	}
	envelope := strings.ReplaceAll(`{"v":1,"id":ID,`+
		`"flow":{"id":ID,"traceId":"t","app":"app","appVersion":"v","initiator":"i","startedAt":1,"trace":2,"interactive":true,"expiresAt":2},`+
		`"to":"A.a","event":true,"report":true,"repeats":true,"resumed":true,"from":"B.b","sentAt":3,"dueAt":4,"calls":5,"path":["B.b"],`+
		`"history":[{"sentAt":6,"data":1,"state":1,"failure":{"code":"c","message":"m"}}],"properties":{"p":1},`+
		`"stack":[{"to":"Z.z","private":true,"topic":true,"parked":7,"state":1}],"state":1,"undos":[{"to":"B.undo","requests":[1]}],`+
		`"return":{"wait":ID,"timer":ID,"deadline":8,"callers":{"deadline":9,"call":"q","unknown":true},"branches":2,"branch":1,"undo":"C.undo",`+
		`"unwinding":{"code":"c","message":"m"},"undoing":{"to":"D.undo","requests":[1]},"enclosed":{"e":"MQ=="},"tail":true},`+
		`"attachments":[{"name":"a","size":2},{"name":"b","blob":"key"}],"failure":{"code":"c","message":"m"},"data":1}`, "ID", `"`+someID+`"`)
	want := "MATS\x00\x00" + string([]byte{byte(len(envelope) >> 8), byte(len(envelope))}) + envelope + "hi"
	if got := encoded(t, e); got != want {
		t.Errorf("it is written as\n%q, want\n%q", got, want)
	}
	if got, err := Decode([]byte(want)); err != nil || !cmp.Equal(e, got) {
		t.Errorf("reading it gave %v and the difference\n%s", err, cmp.Diff(e, got))
	}
	if got := e.ValueBytes(); got != 5 {
		t.Errorf("its five values have %d bytes", got)
	}
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	with := func(fields string) string { return leastFields + "," + fields + "}" }
	for body, want := range map[string]string{
		"hello":                             "not a matsgen envelope",
		`{"v":1}`:                           "lacks a version, an id or an address",
		`{"v":3,"id":[]}`:                   "upgrade matsgen",
		strings.Repeat(" ", MaxWireSize+10): "the limit is",
		with("\"from\":\"\xff\""):           "not valid UTF-8",
		with(`"from":"` + strings.Repeat("x", maxText+1) + `"`): "a name or an id of more than",
		with(`"stack":` + listOf(`{"to":"A.a"}`, MaxDepth+1)):   "call stack of 65",
		with(`"stack":` + listOf(`{}`, 100_000)):                "bytes of memory",
		with(`"path":` + listOf(`"A.a"`, maxPath+1)):            "earlier stages",
		with(`"stack":[{"to":"~route"}]`):                       "impossible address",
		with(`"return":{"undo":"a\nb"}`):                        "impossible address",
		with(`"return":{"branches":-1}`):                        "a gather of -1",
		with(`"return":{"branches":2},"data":[{}]`):             "the 2 answers",
		with(`"return":{"wait":"` + someID + `"}`):              "no value, and no failure",
		with(`"undos":[{"to":"B.undo"}]`):                       "an undo with no request",
		with(`"attachments":[{"name":"a","size":1}]`):           `within its attachment "a"`,
	} {
		if _, err := Decode([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s gave %v, want an error with %q", body, err, want)
		}
	}
}

func TestEncodeRefusesWhatNoReceiverWouldTake(t *testing.T) {
	for want, e := range map[string]*Envelope{
		"invalid character":  {Context: Context{State: []byte("?")}},
		"before compression": {Payload: Payload{Data: make([]byte, MaxSize)}},
		"after compression":  {Payload: Payload{Attachments: []Attachment{{Data: make([]byte, MaxWireSize)}}}},
		"its envelope":       {Stack: make([]Frame, 100_000)},
	} {
		if _, err := Encode(e); !errors.Is(err, jsonvalue.ErrUnsendable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTheListOfReleasedBlobs(t *testing.T) {
	body := EncodeReleasedBlobs(BlobKeys([]Attachment{{Blob: "a"}, {Name: "inline"}, {Blob: "b"}}))
	if keys, err := DecodeReleasedBlobs(body); string(body) != `{"blobs":["a","b"]}` || err != nil || !slices.Equal(keys, []string{"a", "b"}) {
		t.Errorf("%s was read as %v (%v)", body, keys, err)
	}
	if _, err := DecodeReleasedBlobs([]byte("hello")); err == nil {
		t.Error("other text was accepted")
	}
}

func BenchmarkOneHop(b *testing.B) {
	first := started(b, Initiation{To: "A.a", ReplyTo: CallFrame("app~replies.1", 50)})
	body, _ := Encode(after(b, first, `{"order":1}`, Call{Stage: "Back", Callee: "B.b", Request: []byte(`{"customer":"c","lines":[1,2,3]}`)}))
	for b.Loop() {
		e, err := Decode(body)
		if err == nil {
			_, err = Encode(after(b, e, ``, Reply{Data: e.Data}))
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
