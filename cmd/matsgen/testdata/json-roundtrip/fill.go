package main

import (
	"encoding"
	"encoding/json"
	"errors"
	"math/big"
	"math/rand/v2"
	"reflect"
	"time"
)

// A filler gives values random contents.
type filler struct {
	*rand.Rand
	// everything is set to fill what JSON cannot carry as well.
	everything bool
	// modest keeps integers small, since one may be an exponent.
	modest bool
}

const maxDepth = 6

var letters = []rune("abcXYZ019 <&\"\\\n\x00é世😀")

// fillAt fills the field that a path of Go names leads to, and returns it.
func (f *filler) fillAt(v reflect.Value, path []string, field reflect.StructField) reflect.StructField {
	switch {
	case len(path) == 0:
		f.fill(v, 0)
		return field
	case v.Kind() == reflect.Struct:
		field, _ = v.Type().FieldByName(path[0])
		return f.fillAt(settable(v.FieldByIndex(field.Index)), path[1:], field)
	}
	f.fillElements(v, func(element reflect.Value) { field = f.fillAt(element, path, field) })
	return field
}

func settable(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func (f *filler) fill(v reflect.Value, depth int) {
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		*target = time.Unix(f.Int64N(1<<32), f.Int64N(1e9)).UTC()
	case *big.Int:
		target.SetInt64(1 + f.Int64N(1<<40))
	case *error:
		*target = errors.New("an error")
	case *any:
		*target = f.Int64()
	case json.Unmarshaler, encoding.TextUnmarshaler:
		f.fillValid(v, depth)
	default:
		f.fillByKind(v, depth)
	}
}

// fillValid is for a type that decodes itself, and so may have rules, such as a
// Valid flag that gives the rest its meaning. It leaves a value that the type
// itself has decoded, unless all that it tries are refused.
func (f *filler) fillValid(v reflect.Value, depth int) {
	f = &filler{Rand: f.Rand, everything: f.everything, modest: true}
	for range 100 {
		v.SetZero()
		if f.fillByKind(v, depth); f.everything {
			return
		}
		if decoded, err := roundTrip(v.Addr()); err == nil && survives(decoded) == nil {
			v.Set(decoded.Elem())
			return
		}
	}
	v.SetZero()
}

func (f *filler) fillByKind(v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(f.IntN(4) > 0)
	case v.CanInt() && f.modest:
		v.SetInt(f.Int64N(5) - 2)
	case v.CanInt():
		v.SetInt(int64(f.Uint64()) >> f.IntN(64))
	case v.CanUint():
		v.SetUint(f.Uint64() >> f.IntN(64))
	case v.CanFloat():
		v.SetFloat(f.NormFloat64() * 1e6)
	case kind == reflect.String:
		text := make([]rune, 1+f.IntN(8))
		for i := range text {
			text[i] = letters[f.IntN(len(letters))]
		}
		v.SetString(string(text))
	case kind == reflect.Func:
		v.Set(reflect.MakeFunc(v.Type(), func([]reflect.Value) []reflect.Value { panic("never called") }))
	case kind == reflect.Chan:
		v.Set(reflect.MakeChan(reflect.ChanOf(reflect.BothDir, v.Type().Elem()), 0))
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" && field.Name != "_" {
				f.fill(settable(value), depth+1)
			}
		}
	case depth < maxDepth:
		f.fillElements(v, func(element reflect.Value) { f.fill(element, depth+1) })
	}
}

func (f *filler) fillElements(v reflect.Value, fill func(reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		n := 1 + f.IntN(2)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i))
		}
	case reflect.Map:
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key, maxDepth)
		fill(element)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	}
}
