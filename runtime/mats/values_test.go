package mats_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

// sameValue leaves out only what the manual says that JSON does not keep.
var sameValue = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmp.Comparer(func(a, b time.Time) bool { return a.Equal(b) }),
	cmp.Comparer(func(a, b big.Int) bool { return a.Cmp(&b) == 0 }),
	cmp.Comparer(func(a, b big.Rat) bool { return a.Cmp(&b) == 0 }),
	cmp.Comparer(func(a, b big.Float) bool { return a.Cmp(&b) == 0 && a.Signbit() == b.Signbit() }),
	cmp.Comparer(func(a, b net.IP) bool { return a.Equal(b) }),
	cmp.Comparer(func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }),
	cmp.Comparer(func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }),
	cmp.Transformer("instants", func(m map[time.Time]int) map[string]int {
		instants := map[string]int{}
		for key, n := range m {
			instants[key.UTC().String()] += n
		}
		return instants
	}),
}

// A trial sends values to itself through one node.
type trial struct {
	*fabric
	node  *mats.Node
	rand  *rand.Rand
	sends []func()
}

// try has each value either arrive equal or be refused with nothing committed. The
// ordinary ones must arrive.
func try[T any](tr *trial, ordinary, odd []T) {
	id := fmt.Sprint("T.value", len(tr.sends))
	arrived := make(chan T, 1)
	codegen.HostTerminator(tr.node, id, func(_ context.Context, _ *mats.Stage, value T) error { arrived <- value; return nil }, nil)
	tr.sends = append(tr.sends, func() {
		for i, sent := range append(ordinary, odd...) {
			err := tr.node.Transact(tr.ctx, func(ctx context.Context, _ mats.Tx) error {
				return codegen.NewTerminator[T](tr.node, id).Send(ctx, sent)
			})
			if err != nil {
				if i < len(ordinary) || !errors.Is(err, mats.ErrUnsendable) {
					tr.Errorf("%T number %d was refused: %v", sent, i, err)
				}
				continue // had it been sent even so, it would be taken for the next
			}
			deadLetters := strings.Count(tr.logs.String(), "undecodable")
			tr.eventually("it arrives", func() bool { return len(arrived) > 0 || strings.Count(tr.logs.String(), "undecodable") > deadLetters })
			if len(arrived) == 0 {
				tr.Errorf("%T number %d was sent, and then dead-lettered", sent, i)
			} else if diff := cmp.Diff(sent, <-arrived, sameValue); diff != "" {
				tr.Errorf("%T number %d changed:\n%.600s", sent, i, diff)
			}
		}
	})
}

// placed holds a value in each of the places that JSON treats differently.
type placed[T any] struct {
	Plain   T
	Quoted  T  `json:",string"` //nolint:staticcheck // it must do no harm where it does not apply
	Pointer *T `json:",omitempty"`
	List    []T
	ByName  map[string]*T `json:",omitzero"`
}

func tryPlaced[T any](tr *trial, random func() T, ordinary []T, odd ...T) {
	for range 8 {
		ordinary = append(ordinary, random())
	}
	place := func(values []T) (all []placed[T]) {
		for _, v := range values {
			all = append(all, placed[T]{v, v, &v, []T{v, random()}, map[string]*T{"v": &v}})
		}
		return all
	}
	try(tr, place(ordinary), place(odd))
}

func tryKeys[K comparable](tr *trial, ordinary []K, odd ...[]K) {
	var maps []map[K]int
	for _, keys := range append([][]K{ordinary}, odd...) {
		m := map[K]int{}
		for i, key := range keys {
			m[key] = 1 + i
		}
		maps = append(maps, m)
	}
	try(tr, maps[:1], maps[1:])
}

func tryIntegers[T int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr | slog.Level](tr *trial) {
	top := T(1) << (reflect.TypeFor[T]().Bits() - 1)
	extremes := []T{0, ^T(0), top, top - 1}
	tryPlaced(tr, func() T { return T(tr.rand.Uint64()) }, extremes)
	tryKeys(tr, extremes)
}

// optional is a wrapper that passes its value through.
type optional[T any] struct{ value T }

func (o optional[T]) MarshalJSON() ([]byte, error)     { return json.Marshal(o.value) }
func (o *optional[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &o.value) }

// colour writes any text, and reads only one.
type colour struct{ Name string }

func (c colour) MarshalText() ([]byte, error) { return []byte(c.Name), nil }
func (c *colour) UnmarshalText(text []byte) error {
	if c.Name = string(text); c.Name != "red" {
		return errors.New("no such colour")
	}
	return nil
}

// folded is read in lower case.
type folded string

func (f *folded) UnmarshalText(text []byte) error {
	*f = folded(strings.ToLower(string(text)))
	return nil
}

func TestValuesArriveEqualOrAreRefused(t *testing.T) {
	f := localFabric(t)
	r := rand.New(rand.NewPCG(26, 28))
	tr := &trial{fabric: f, node: f.node(longLeases), rand: r}

	for _, integers := range []func(*trial){
		tryIntegers[int], tryIntegers[int8], tryIntegers[int16], tryIntegers[int32], tryIntegers[int64], tryIntegers[uint], tryIntegers[uint8],
		tryIntegers[uint16], tryIntegers[uint32], tryIntegers[uint64], tryIntegers[uintptr], tryIntegers[slog.Level],
	} {
		integers(tr)
	}
	minusZero := math.Copysign(0, -1)
	tryPlaced(tr, func() float32 { return math.Float32frombits(r.Uint32() &^ (1 << 23)) }, // without that bit it is finite
		[]float32{math.MaxFloat32, -math.MaxFloat32, math.SmallestNonzeroFloat32, 7.038531e-26, float32(minusZero)}, float32(math.Inf(1)))
	tryPlaced(tr, func() float64 { return math.Float64frombits(r.Uint64() &^ (1 << 52)) },
		[]float64{math.MaxFloat64, math.SmallestNonzeroFloat64, 3.4028235e+38, 1e23, minusZero}, math.NaN())
	tryPlaced(tr, func() json.Number { return json.Number(fmt.Sprint(r.NormFloat64())) }, []json.Number{"-0", "1.50e999"}, "", "0x1")
	tryPlaced(tr, func() json.RawMessage { return fmt.Appendf(nil, `{"a":[%d]}`, r.Uint64()) }, nil, []byte("null"), []byte("{"), []byte{})

	newYork := must(time.LoadLocation("America/New_York"))
	zeroThere, now := time.Time{}.In(newYork), time.Unix(1_800_000_000, 1)
	oddTimes := []time.Time{zeroThere.Add(time.Hour), now.In(time.FixedZone("", -59)), now.In(time.FixedZone("", 24*3600)), now.AddDate(8000, 0, 0), now.AddDate(-3000, 0, 0)}
	for range 8 {
		oddTimes = append(oddTimes, time.Unix(r.Int64N(4e11)-1e11, 0).In(time.FixedZone("", r.IntN(2e5)-1e5)))
	}
	tryPlaced(tr, func() time.Time { return time.Unix(r.Int64N(2e11), r.Int64N(1e9)).In(newYork) }, []time.Time{{}, zeroThere, now}, oddTimes...)
	tryKeys(tr, []time.Time{{}, now}, []time.Time{zeroThere}, []time.Time{now.UTC(), now.In(time.FixedZone("GMT", 0))})
	try(tr, []optional[time.Time]{{now}}, []optional[time.Time]{{zeroThere}})
	try(tr, []struct{ time.Time }{{now}}, []struct{ time.Time }{{zeroThere}})
	type omitted struct {
		When   time.Time   `json:",omitzero"`
		Number json.Number `json:",omitempty"`
		OID    x509.OID    `json:",omitzero"`
	}
	try(tr, []omitted{{When: zeroThere}}, nil)

	huge := func() *big.Int { return new(big.Int).Lsh(big.NewInt(r.Int64()-r.Int64()), r.UintN(2000)) }
	tryPlaced(tr, func() big.Int { return *huge() }, []big.Int{{}})
	tryPlaced(tr, func() big.Rat { return *new(big.Rat).SetFrac(huge(), huge()) }, []big.Rat{{}})
	tryPlaced(tr, func() big.Float { return *big.NewFloat(r.NormFloat64()).SetPrec(64) }, []big.Float{{}, *big.NewFloat(0.5), *big.NewFloat(minusZero), *big.NewFloat(math.Inf(-1))},
		*big.NewFloat(0.1), *new(big.Float).SetInt(huge()), *new(big.Float).SetPrec(200).SetRat(big.NewRat(1, 3)))

	address := func() netip.Addr {
		octets := make([]byte, 4+12*r.IntN(2))
		for i := range octets {
			octets[i] = byte(r.Uint32())
		}
		a, _ := netip.AddrFromSlice(octets)
		return a
	}
	local := netip.MustParseAddr("fe80::1")
	addresses := []netip.Addr{{}, netip.MustParseAddr("::ffff:1.2.3.4"), local.WithZone("eth0")}
	tryPlaced(tr, address, addresses, local.WithZone("\xff"), local.WithZone(`%"]`))
	tryKeys(tr, addresses, []netip.Addr{local.WithZone("\xff")})
	tryPlaced(tr, func() netip.AddrPort { return netip.AddrPortFrom(address(), uint16(r.Uint32())) }, []netip.AddrPort{{}}, netip.AddrPortFrom(netip.Addr{}, 80))
	tryPlaced(tr, func() netip.Prefix { return netip.PrefixFrom(address(), r.IntN(33)) }, []netip.Prefix{{}}, netip.PrefixFrom(local, 129), netip.PrefixFrom(netip.Addr{}, 8))
	tryPlaced(tr, func() net.IP { return address().AsSlice() }, []net.IP{nil}, net.IP{1, 2, 3})
	tryPlaced(tr, func() x509.OID { return must(x509.OIDFromInts([]uint64{2, r.Uint64N(999), r.Uint64()})) }, nil, x509.OID{})
	longest := regexp.MustCompile("a|ab")
	longest.Longest()
	tryPlaced(tr, func() regexp.Regexp { return *regexp.MustCompile(fmt.Sprintf(`(?i)^<\d{%d}`, r.IntN(9))) }, nil, *longest, *regexp.MustCompilePOSIX("^a|ab"), regexp.Regexp{})
	level := new(slog.LevelVar)
	level.Set(math.MinInt)
	try(tr, []*slog.LevelVar{nil, level}, nil)

	try(tr, []**int{nil, new(new(0))}, []**int{new(*int)})
	try(tr, []*[]int{nil, {}}, nil)
	try(tr, []optional[string]{{"\ufffd"}}, []optional[string]{{"a\xff"}})
	try(tr, []optional[[]string]{{[]string{"\ufffd"}}}, []optional[[]string]{{[]string{"a\xff"}}})
	try(tr, []colour{{"red"}}, []colour{{}})
	tryKeys(tr, []folded{"a"}, []folded{"A"})

	f.start(tr.node)
	for _, send := range tr.sends {
		send()
	}
}

func TestAPropertyThatWouldLoseAFieldIsRefused(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	noter := hostNoter(node, "T.note")
	f.start(node)
	type tenant struct{ id int }
	f.wantError(noter.Send(f.ctx, "", mats.Property[tenant]("tenant").With(tenant{7})), "tenant.id is unexported")
}
