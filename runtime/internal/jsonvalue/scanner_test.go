package jsonvalue

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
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
	for n, fits := range map[int]bool{0: true, 3: true, 4: false} {
		if err := CheckTogether[[]sparse](slices.Repeat([]json.RawMessage{[]byte(listOf("{}", 100))}, n)); (err == nil) != fits {
			t.Errorf("%d values of 100 MiB gave %v", n, err)
		}
	}
	var few []sparse
	if data := []byte("[{},{}]"); CheckWithin[[]sparse](data, 1<<20) == nil || UnmarshalWithin(data, &few, 1<<20) == nil || few != nil {
		t.Error("2 MiB fit within one")
	}
}
