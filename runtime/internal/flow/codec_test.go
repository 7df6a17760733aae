package flow

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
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
