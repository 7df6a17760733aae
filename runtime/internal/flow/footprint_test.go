package flow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func listOf(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

func TestFootprintFollowsTheDecoder(t *testing.T) {
	type large struct{ Pad [1 << 10]int64 }
	type Promoted struct{ Deep []large }
	type value struct {
		*Promoted
		Items    []large `json:"items"`
		Pointers []*large
		ByName   map[string]large
		Nested   [1][][]large
		Raw      json.RawMessage
		Text     string
	}
	many := listOf("{}", 200)
	for data, fits := range map[string]bool{
		`{"items":` + many + `}`:                                       false,
		`{"ITEMſ" : ` + many + `}`:                                     false,
		`{"\u0069tems":` + many + `}`:                                  false,
		`{"Text":"\\","deep":` + many + `}`:                            false,
		`{"Text":"\"[","Pointers":` + many + `}`:                       false,
		`{"Nested":[[` + many + `]]}`:                                  false,
		`{` + strings.Repeat(`"items":[{}],`, 200) + `"a":1}`:          false,
		`{"ByName":{` + strings.Repeat(`"a":{},`, 200) + `"b":{}}}`:    false,
		`{"items":` + listOf("{}", 100) + `}`:                          true,
		`{"Pointers":` + listOf("null", 200) + `}`:                     true,
		`{"Nested":[` + listOf("[ ]", 200) + `]}`:                      true,
		`{"Raw":` + many + `,"unknown":{"items":` + many + `}}`:        true,
		`{"Text":"\",\"items\":` + many + `","items":[{"Pad":[1,2]}]}`: true,
	} {
		if err := checkFootprint([]byte(data), infoFor[value](), 1<<20); (err == nil) != fits {
			t.Errorf("%.60s gave %v", data, err)
		}
	}
}

type optional[T any] struct {
	set   bool
	value T
}

func (o *optional[T]) UnmarshalJSON(data []byte) error {
	o.set = true
	return json.Unmarshal(data, &o.value)
}

type nullable[T any] map[bool]T

func (*nullable[T]) UnmarshalJSON([]byte) error { return nil }

func TestFootprintSeesThroughWrappers(t *testing.T) {
	type large struct{ Pad [1 << 10]int64 }
	type list struct{ Items []large }
	type value struct {
		List     optional[[]large]
		Struct   *optional[*list]
		Nullable nullable[list]
	}
	for _, form := range []string{`{"List":%s}`, `{"Struct":{"Items":%s}}`, `{"Nullable":{"Items":%s}}`} {
		for n, fits := range map[int]bool{100: true, 200: false} {
			if err := checkFootprint(fmt.Appendf(nil, form, listOf("{}", n)), infoFor[value](), 1<<20); (err == nil) != fits {
				t.Errorf("%s with %d elements gave %v", form, n, err)
			}
		}
	}
}

func TestASendRefusesWhatADecoderWould(t *testing.T) {
	type sparse struct {
		Pad [1 << 20]byte `json:"-"`
	}
	many := make([]sparse, maxFootprint>>20+1) // its pages are never touched
	if _, err := Marshal(&many); !errors.Is(err, ErrUnsendable) {
		t.Errorf("a value past the limit on memory gave %v", err)
	}
	gathered := &Envelope{Results: slices.Repeat([]Result{{Data: []byte(listOf("{}", 100))}}, 4)}
	if err := CheckResults[[]sparse](gathered); err == nil {
		t.Error("answers that pass the limit together were accepted")
	}

	type tree []tree
	for depth := maxNesting - 1; depth <= maxDecodedNesting+1; depth++ {
		value := tree{}
		for range depth - 1 {
			value = tree{value}
		}
		data, err := Marshal(&value)
		if (err == nil) != (depth <= maxNesting) {
			t.Fatalf("a depth of %d gave %v", depth, err)
		} else if err != nil {
			continue
		}
		e := started(t, Initiation{To: "A.a", Data: data})
		e.Stack = []Frame{{To: "B.b", Context: Context{Undos: []Undo{{To: "B.undo", Requests: []json.RawMessage{data}}}}}}
		if _, err := Unmarshal[tree](overTheWire(t, e).Data); err != nil {
			t.Error(err)
		}
	}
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
