package jsonvalue

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
)

type (
	opaque struct{ Raw string }
	chain  struct {
		*chain
		Text string
	}
)

func (*opaque) MarshalText() ([]byte, error) { return []byte("fine"), nil }

func TestMarshalRefusesWhatWouldChangeOnTheWire(t *testing.T) {
	type line struct{ Text string }
	type value struct {
		Ratio   float64
		When    time.Time
		Lines   []line
		Labels  map[string]any
		Raw     json.RawMessage
		Bytes   []byte
		Opaque  opaque
		Chain   *chain
		Skipped string `json:"-"`
		hidden  string
	}
	loop := &chain{}
	loop.chain = loop
	for want, v := range map[string]value{
		"NaN":                 {Ratio: math.NaN()},
		"year outside":        {When: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"value.Lines[1].Text": {Lines: []line{{"a"}, {"b\xff"}}},
		`value.Labels["k"]`:   {Labels: map[string]any{"k": "\xc3"}},
		`value.Labels["?"]`:   {Labels: map[string]any{"\xc3": 1}},
		"not valid UTF-8":     {Raw: []byte("\"\xff\"")},
		"": {
			Lines: []line{{"\ufffd"}, {`\ufffd`}}, Bytes: []byte{0xff}, Opaque: opaque{"\xff"}, Chain: loop,
			Skipped: "\xff", hidden: "\xff",
		},
	} {
		_, err := Marshal(&v)
		if want == "" && err != nil {
			t.Errorf("a harmless value was refused: %v", err)
		} else if want != "" && (!errors.Is(err, ErrUnsendable) || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEmptyValuesAreSentAndLeftAsTheyWere(t *testing.T) {
	type Embedded struct{ Tags *[]string }
	type stamp struct{ time.Time }
	type value struct {
		*Embedded
		Counts []*map[string]int
		Bytes  map[string]*[]byte
		At     [1]sql.NullTime
		Stamp  *stamp
		ID     *uuid.NullUUID
		Raw    *json.RawMessage
	}
	zeroThere := time.Time{}.In(time.FixedZone("LMT", -17762))
	sent := value{
		&Embedded{new([]string)}, []*map[string]int{new(map[string]int)}, map[string]*[]byte{"a": new([]byte)},
		[1]sql.NullTime{{Time: zeroThere}}, &stamp{zeroThere}, &uuid.NullUUID{}, new(json.RawMessage),
	}
	before, _ := json.Marshal(sent)
	data, err := Marshal(&sent)
	const want = `{"Tags":[],"Counts":[{}],"Bytes":{"a":""},"At":[{"Time":"0001-01-01T00:00:00Z","Valid":false}],"Stamp":"0001-01-01T00:00:00Z","ID":null,"Raw":null}`
	if string(data) != want {
		t.Errorf("it was sent as %s, %v", data, err)
	}
	if after, _ := json.Marshal(sent); string(after) != string(before) {
		t.Errorf("the sender's value became %s", after)
	}

	sent.At[0].Time = zeroThere.AddDate(1800, 0, 0)
	if _, err := Marshal(&sent); !errors.Is(err, ErrUnsendable) {
		t.Errorf("a time that would move gave %v", err)
	}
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

// A lossyKey has the same text whatever its value.
type lossyKey int

func (lossyKey) MarshalText() ([]byte, error) { return []byte("same"), nil }
func (*lossyKey) UnmarshalText([]byte) error  { return nil }

// An upperKey is read back in upper case.
type upperKey string

func (k *upperKey) UnmarshalText(text []byte) error {
	*k = upperKey(bytes.ToUpper(text))
	return nil
}

type unreadable struct{}

func (*unreadable) UnmarshalJSON([]byte) error {
	return errors.New(strings.Repeat("no ", maxErrorText))
}

func marshalError[T any](value T) error {
	_, err := MarshalProperty(&value)
	return err
}

func TestEachChangeIsNamed(t *testing.T) {
	var none *int
	for want, err := range map[string]error{
		"same text as another key":   marshalError(map[lossyKey]int{1: 1, 2: 2}),
		"does not read back":         marshalError(map[upperKey]int{"a": 1}),
		"empty json.Number":          marshalError(struct{ N json.Number }{}),
		"arrive as another number":   marshalError(big.NewFloat(0.1)),
		"not a valid prefix":         marshalError(netip.PrefixFrom(netip.IPv6Loopback(), 200)),
		"arrive as a nil pointer":    marshalError(&none),
		".hidden is unexported":      marshalError(struct{ hidden int }{1}),
		"from its own JSON: no no n": marshalError(unreadable{}),
	} {
		if !errors.Is(err, ErrUnsendable) || !strings.Contains(err.Error(), want) || len(err.Error()) > 2*maxErrorText {
			t.Errorf("got %.200v, want a short error with %q", err, want)
		}
	}
	err := errors.Join(marshalError(map[lossyKey]int{1: 1}), marshalError(map[upperKey]int{"A": 1}), marshalError(big.NewFloat(0.5)), marshalError(netip.IPv6Loopback()))
	if err != nil {
		t.Errorf("harmless values were refused: %v", err)
	}
}

func TestUnmarshalMakesUpNoValue(t *testing.T) {
	for data, want := range map[string]string{"": "holds no value", "null": "null in place of a value", `"text"`: "cannot decode int"} {
		if _, err := Unmarshal[int]([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", data, err, want)
		}
	}
	if got, err := Unmarshal[[]int]([]byte("null")); got != nil || err != nil {
		t.Errorf("a nil slice arrived as %v (%v)", got, err)
	}
}

func TestExtremeFloat32sArriveExactly(t *testing.T) {
	sent := []float32{1, math.MaxFloat32, 7.038531e-26, -math.MaxFloat32}
	data, _ := Marshal(&sent)
	if got, err := Unmarshal[[]float32](data); !slices.Equal(got, sent) {
		t.Errorf("%s arrived as %v (%v)", data, got, err)
	}
}
