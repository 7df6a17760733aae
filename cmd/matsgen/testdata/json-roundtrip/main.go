// This program puts matsgen's verdicts on types to the test. The test that runs
// it adds the types, and the list of verdicts.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"

	fastjson "github.com/goccy/go-json"
)

type verdict struct {
	zero    any    // a pointer to the type
	refusal string // empty if the type was accepted
}

// roundTrip encodes and decodes as the runtime does, and returns the copy.
func roundTrip(pointer reflect.Value) (decoded reflect.Value, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	data, err := json.Marshal(pointer.Interface())
	if err != nil {
		return decoded, err
	}
	decoded = reflect.New(pointer.Type().Elem())
	return decoded, fastjson.Unmarshal(data, decoded.Interface())
}

func survives(pointer reflect.Value) error {
	decoded, err := roundTrip(pointer)
	if err == nil && !reflect.DeepEqual(decoded.Interface(), pointer.Interface()) {
		return fmt.Errorf("sent %+v, got %+v", pointer.Elem(), decoded.Elem())
	}
	return err
}

// These have both MarshalJSON and UnmarshalJSON, and the second refuses what the
// first writes. No check of types can know that, but it fails at the first message.
var selfContradicting = []string{"pgproto3.CopyBothResponse", "pgproto3.CopyInResponse", "pgproto3.CopyOutResponse"}

func tryAccepted(t reflect.Type) error {
	for seed := range uint64(50) {
		value := reflect.New(t)
		(&filler{Rand: rand.New(rand.NewPCG(seed, 0))}).fill(value.Elem(), 0)
		if err := survives(value); err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
	}
	return nil
}

// tryRefused fills in only what the refusal names, and reports whether that is
// lost. Reflection cannot make a value of most interfaces, so for those it
// checks the field against its description.
func tryRefused(t reflect.Type, refusal string) (lost bool, err error) {
	path, problem, _ := strings.Cut(refusal, " ")
	for seed := range uint64(50) {
		value := reflect.New(t)
		f := &filler{Rand: rand.New(rand.NewPCG(seed, 0)), everything: true}
		field := f.fillAt(value.Elem(), strings.Split(path, ".")[1:], reflect.StructField{Type: t})
		if survives(value) != nil {
			return true, nil
		}
		for field.Type.Kind() == reflect.Slice || field.Type.Kind() == reflect.Map {
			field.Type = field.Type.Elem()
		}
		if strings.HasPrefix(problem, "is unexported") && !field.IsExported() && field.Type.Kind() == reflect.Interface ||
			strings.HasPrefix(problem, "has the interface type") && field.Type.Kind() == reflect.Interface {
			return false, nil
		}
	}
	return false, errors.New("it survives, but was refused: " + refusal)
}

func main() {
	var survived, lost, confirmed, wrong int
	for _, v := range verdicts {
		t := reflect.TypeOf(v.zero).Elem()
		var err error
		var shown bool
		switch {
		case slices.Contains(selfContradicting, t.String()):
			if tryAccepted(t) == nil {
				err = errors.New("it survives now; take it off the list")
			}
		case v.refusal == "":
			err = tryAccepted(t)
			survived++
		default:
			if shown, err = tryRefused(t, v.refusal); shown {
				lost++
			} else {
				confirmed++
			}
		}
		if err != nil {
			wrong++
			fmt.Fprintf(os.Stderr, "%v: %.300v\n", t, err)
		}
	}
	if wrong > 0 {
		os.Exit(1)
	}
	fmt.Printf("%d survived, %d refused and lost data, %d refused and were as described\n", survived, lost, confirmed)
}
