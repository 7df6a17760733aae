package flow

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
)

func TestDecompressionIsBounded(t *testing.T) {
	bomb := compressor().EncodeAll(bytes.Repeat([]byte(" "), MaxSize+1), nil)
	if _, err := Decode(bomb); err == nil || !strings.Contains(err.Error(), "cannot decompress") {
		t.Errorf("a frame of %d bytes that expands past the limit gave %v", len(bomb), err)
	}
}

// FuzzDecode checks that no input panics, here or in the step after, and that
// what is accepted survives being written again.
func FuzzDecode(f *testing.F) {
	first := started(f, Initiation{To: "A.a", Data: []byte(`{"n":[1,"\""]}`), ReplyTo: &Frame{To: "app~replies.1", Private: true}})
	request := after(f, first, `{"s":1}`, Call{Stage: "Back", Callee: "B.b", Request: []byte(`"` + strings.Repeat("x", compressFrom) + `"`)})
	attached := started(f, Initiation{To: "A.a", Attachments: []Attachment{{Name: "a", Size: 2, Data: []byte("hi")}, {Name: "b", Blob: "key"}}})
	attached.Context = Context{Undos: []Undo{{To: "B.undo", Requests: []json.RawMessage{[]byte(`1`), []byte(`2`)}}}, Return: Return{Branches: 2}}
	for _, e := range []*Envelope{first, request, after(f, request, ``, Fail{Failure: Failure{"code", "why"}}), attached} {
		body, err := Encode(e)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(body)
	}
	f.Add([]byte(`{"v":2,"id":[]}`))

	f.Fuzz(func(t *testing.T, body []byte) {
		e, err := Decode(body)
		if err != nil {
			return
		}
		in, _ := Receive(e, false)
		for _, decision := range []Decision{Call{}, Next{}, Goto{}, Reply{}, End{}, Fail{}, Gather{}, Await{}, Late{}} {
			_, _ = Apply(Run{In: in}, decision)
		}
		var copies [2]*Envelope // the first may differ from e in white space
		for i := range copies {
			if body, err = Encode(e); err == nil {
				e, err = Decode(body)
			}
			if err != nil {
				t.Fatal(err)
			}
			copies[i] = e
		}
		if diff := cmp.Diff(copies[0], copies[1], cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("the envelope changed on the wire:\n%s", diff)
		}
	})
}

type (
	embedded struct{ Inner, Shadowed int }
	// everything has a field for each rule of encoding/json that a decoder could bend.
	everything struct {
		*Embedded
		embedded
		Shadowed string
		Big      int64     `json:"big,string"`
		Small    uint8     `json:"small,omitempty"`
		Float    float32   `json:"float"`
		Time     time.Time `json:"time,omitzero"`
		Duration time.Duration
		ID       uuid.UUID
		Null     sql.NullString
		Number   json.Number
		Raw      json.RawMessage
		Bytes    []byte
		Array    [2]bool
		ByInt    map[int]*string
		ByID     map[uuid.UUID][]int
		Any      any
		Next     *everything
		Skipped  string `json:"-"`
	}
	Embedded struct{ Blåbær string }
)

// FuzzUnmarshal checks that whatever Marshal can write is read as encoding/json
// reads it.
func FuzzUnmarshal(f *testing.F) {
	f.Add([]byte(`{"Blåbær":"\u2028<é\ud83d\ude00\"","Inner":1,"Shadowed":"s","big":"9007199254740993","small":255,"float":1e-7,
		"time":"2026-01-02T03:04:05.000000006+01:00","Duration":-5,"ID":"019b7a52-0c00-7000-8000-000000000001",
		"Null":{"String":"","Valid":true},"Number":1.50e3,"Raw":[1, {}],"Bytes":"AP8=","Array":[true],"ByInt":{"-1":null,"2":"x"},
		"ByID":{"019b7a52-0c00-7000-8000-000000000002":[]},"Any":{"a":[1.5,null,"x"]},"Next":{"next":{}},"unknown":{"x":[]}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		_, _ = Unmarshal[everything](input) // must not crash
		var seed, want everything
		if json.Unmarshal(input, &seed) != nil {
			return
		}
		data, err := Marshal(&seed)
		if err != nil || json.Unmarshal(data, &want) != nil {
			return
		}
		got, err := Unmarshal[everything](data)
		clear(data) // the value must not depend on the buffer
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(everything{})); err != nil || diff != "" {
			t.Errorf("got %v and the difference\n%s", err, diff)
		}
	})
}
