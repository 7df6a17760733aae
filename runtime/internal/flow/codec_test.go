package flow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/klauspost/compress/zstd"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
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

func listOf(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

func overTheWire(t *testing.T, e *Envelope) *Envelope {
	t.Helper()
	body, err := Encode(e)
	if err == nil {
		e, err = Decode(body)
	}
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestTheFullestEnvelopesStillDecode(t *testing.T) {
	e := started(t, Initiation{To: "A.a", Properties: map[string]json.RawMessage{}})
	e.Stack = slices.Repeat([]Frame{{To: "A.a"}}, MaxDepth)
	e.Path, e.History = slices.Repeat([]string{"A.a"}, maxPath), make([]Past, maxPath)
	e.Undos = slices.Repeat([]Undo{{To: "A.b", Requests: slices.Repeat([]json.RawMessage{[]byte("1")}, MaxBranches)}}, 10)
	e.Return.Branches, e.Results = MaxBranches, make([]Result, MaxBranches)
	for i := range 3 * MaxBranches {
		e.Properties[fmt.Sprint(i)], e.Attachments = []byte("1"), append(e.Attachments, Attachment{Name: fmt.Sprint(i)})
	}
	if got := overTheWire(t, e); len(got.Results) != MaxBranches || len(got.Properties) != len(e.Properties) {
		t.Errorf("%d answers and %d properties arrived", len(got.Results), len(got.Properties))
	}
}

func TestFramesOfOtherCompressorsDecode(t *testing.T) {
	e := started(t, Initiation{To: "A.a", Data: []byte(`"` + strings.Repeat("abc", largeSize) + `"`)})
	plain, _ := json.Marshal(e)
	var several []byte
	for part := range slices.Chunk(plain, 100_000) {
		several = compressor().EncodeAll(part, several)
	}
	var unsized bytes.Buffer
	stream, _ := zstd.NewWriter(&unsized)
	if _, err := stream.Write(plain); errors.Join(err, stream.Close()) != nil {
		t.Fatal("cannot compress")
	}
	for name, body := range map[string][]byte{"several frames": several, "a frame of no stated size": unsized.Bytes()} {
		if got, err := Decode(body); err != nil || !bytes.Equal(got.Data, e.Data) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAnswersThatAreTooLargeTogetherAreRefused(t *testing.T) {
	gathered := &Envelope{Payload: Payload{Results: slices.Repeat([]Result{{Data: []byte(listOf("[]", 100))}}, 4)}}
	if err := CheckResults[[][1 << 20]byte](gathered); err == nil {
		t.Error("they were accepted")
	}
}

func TestTheDeepestValueThatCanBeSentFitsAnEnvelope(t *testing.T) {
	const deepest = 9990
	type tree []tree
	for depth := deepest - 1; depth <= deepest+11; depth++ {
		value := tree{}
		for range depth - 1 {
			value = tree{value}
		}
		data, err := jsonvalue.Marshal(&value)
		if (err == nil) != (depth <= deepest) {
			t.Fatalf("a depth of %d gave %v", depth, err)
		} else if err != nil {
			continue
		}
		e := started(t, Initiation{To: "A.a", Data: data})
		e.Stack = []Frame{{To: "B.b", Context: Context{Undos: []Undo{{To: "B.undo", Requests: []json.RawMessage{data}}}}}}
		if _, err := jsonvalue.Unmarshal[tree](overTheWire(t, e).Data); err != nil {
			t.Error(err)
		}
	}
}
