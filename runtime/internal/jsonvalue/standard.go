package jsonvalue

import (
	"encoding/json"
	"math/big"
	"reflect"
	"time"
)

// A standardType is a type that marshals itself in a known way.
type standardType struct {
	traits    traits
	mayBeNull bool
	// check says what JSON would change of a value, if anything. It is nil if every value survives.
	check func(reflect.Value) (problem string)
}

// standardTypes goes by name, so that a program links only those that it uses.
var standardTypes = map[string]*standardType{
	"github.com/google/uuid.UUID":  {},
	"math/big.Int":                 {},
	"math/big.Rat":                 {},
	"net.IP":                       {},
	"encoding/json.RawMessage":     {traits: mayNest, mayBeNull: true},
	"encoding/json/jsontext.Value": {traits: mayNest, mayBeNull: true},
	"encoding/json.Number":         {traits: mayChange, check: checkNumber},
	"time.Time":                    {traits: mayChange, check: checkTime},
	"math/big.Float":               {traits: mayChange, check: checkBigFloat},
	"regexp.Regexp":                readBack("would arrive as what regexp.Compile makes of its text; send the text instead"),
	"crypto/x509.OID":              readBack("is not a valid OID; tag it omitzero if it may be unset"),
	"net/netip.Addr":               readBack("has a zone that its text does not keep"),
	"net/netip.AddrPort":           readBack("has no address, or a zone that its text does not keep"),
	"net/netip.Prefix":             readBack("is not a valid prefix"),
	"log/slog.Level":               readBack("is a level that its text does not keep"),
	"log/slog.LevelVar":            readBack("is a level that its text does not keep"),
}

func checkNumber(v reflect.Value) string {
	if v.Len() == 0 {
		return "is an empty json.Number, which would arrive as 0; tag it omitempty if it may be unset"
	}
	return ""
}

// checkTime finds the local mean times that zones had before about 1900, and so have at the zero time.
func checkTime(v reflect.Value) string {
	t, _ := reflect.TypeAssert[time.Time](v)
	if _, offset := t.Zone(); offset%60 != 0 {
		return "is in a zone that is " + (time.Duration(offset) * time.Second).String() + " from UTC at that date, and JSON would drop the seconds; send its UTC()"
	}
	return ""
}

func checkBigFloat(v reflect.Value) string {
	sent, arrived, ok := roundTrip(v)
	if !ok || sent.(*big.Float).Cmp(arrived.(*big.Float)) != 0 {
		return "would arrive as another number, since a big.Float is read with a precision of 64; use SetPrec(64), or a big.Rat"
	}
	return ""
}

// readBack is for a type whose values are the same only if they are deeply equal.
func readBack(problem string) *standardType {
	return &standardType{traits: mayChange, check: func(v reflect.Value) string {
		if sent, arrived, ok := roundTrip(v); !ok || !reflect.DeepEqual(sent, arrived) {
			return problem
		}
		return ""
	}}
}

// roundTrip returns pointers to v, and to what JSON makes of it.
func roundTrip(v reflect.Value) (sent, arrived any, ok bool) {
	sent, arrived = addressable(v).Addr().Interface(), reflect.New(v.Type()).Interface()
	data, err := json.Marshal(sent)
	return sent, arrived, err == nil && json.Unmarshal(data, arrived) == nil
}

// addressable returns v, or a copy if it has no address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	return copyOf(v)
}
