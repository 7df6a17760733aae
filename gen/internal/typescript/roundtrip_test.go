package typescript_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/gen/internal/typescript/testdata/kinds"
)

// checkRoundTrip gives echo random values, as lines of JSON.
func checkRoundTrip(t *testing.T, echo func(lines []byte) []byte) {
	var sent [][]byte
	for seed := range uint64(300) {
		var value kinds.All
		fill(rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&value).Elem(), 0)
		line, err := json.Marshal(value)
		must(t, err)
		sent = append(sent, line)
	}
	got := slices.Collect(bytes.Lines(echo(bytes.Join(sent, []byte("\n")))))
	if len(got) != len(sent) {
		t.Fatalf("got %d values, want %d", len(got), len(sent))
	}
	for seed := range sent {
		if diff := cmp.Diff(arrival(t, sent[seed]), arrival(t, got[seed]), sameNumber); diff != "" {
			t.Fatalf("seed %d (-sent +got):\n%s", seed, diff)
		}
	}
}

// arrival returns the JSON of what Go decodes from text, with its numbers unrounded.
func arrival(t *testing.T, text []byte) (tree any) {
	t.Helper()
	var value kinds.All
	must(t, json.Unmarshal(text, &value))
	text, err := json.Marshal(value)
	must(t, err)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&tree))
	return tree
}

var sameNumber = cmp.Comparer(func(a, b json.Number) bool {
	x, _ := new(big.Rat).SetString(string(a))
	y, _ := new(big.Rat).SetString(string(b))
	return x.Cmp(y) == 0
})

var (
	words    = []string{"", "a", "__proto__", "toString", `"`, `\`, "1.5", "\x00\n", "<\u2028", "é世😀"}
	decimals = []string{"0", "-1", "1.10", "1E+2", "1000000000000000", "9007199254740993", "0.12345678901234567890123", "1e400", "-1e-400"}
)

func pick(r *rand.Rand, all []string) string { return all[r.IntN(len(all))] }

func fill(r *rand.Rand, v reflect.Value, depth int) {
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		*target = time.Unix(r.Int64N(1<<33), r.Int64N(1e9)).In(time.FixedZone("", 1800*(r.IntN(9)-4)))
	case *netip.Addr:
		*target = netip.AddrFrom4([4]byte{127, 0, 0, byte(r.Uint32())})
	case *big.Int:
		target.Lsh(big.NewInt(int64(r.Uint64())), r.UintN(100))
	case *json.Number:
		*target = json.Number(pick(r, decimals))
	case *json.RawMessage:
		number := json.Number(pick(r, decimals))
		*target, _ = json.Marshal([]any{nil, number, map[string]any{pick(r, words): []any{number, pick(r, words), true, nil}}}[r.IntN(3)])
	case *int:
		*target = int((r.Int64N(1<<54-1) - (1<<53 - 1)) >> r.IntN(54))
	case *uint:
		*target = uint(r.Uint64N(1<<53) >> r.IntN(54))
	case *float32:
		*target = float32(r.NormFloat64() * math.Pow10(r.IntN(80)-45))
	case *float64:
		*target = r.NormFloat64() * math.Pow10(r.IntN(630)-325)
	case *bool:
		*target = r.IntN(2) == 0
	default:
		fillByKind(r, v, depth)
	}
}

func fillByKind(r *rand.Rand, v reflect.Value, depth int) {
	part := func(t reflect.Type) reflect.Value {
		value := reflect.New(t).Elem()
		fill(r, value, depth+1)
		return value
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(16))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(16))
	case kind == reflect.String:
		v.SetString(pick(r, words) + pick(r, words))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(r, field, depth)
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(r, v.Index(i), depth)
		}
	case depth > 3 || r.IntN(4) == 0: // it stays nil
	case kind == reflect.Pointer:
		v.Set(part(v.Type().Elem()).Addr())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for range r.IntN(4) {
			v.Set(reflect.Append(v, part(v.Type().Elem())))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(4) {
			v.SetMapIndex(part(v.Type().Key()), part(v.Type().Elem()))
		}
	}
}
