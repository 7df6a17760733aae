// Package jsonvalue encodes and decodes an application's values: requests, replies,
// states and properties. It follows the rules of encoding/json, and adds two. A value
// that would not arrive as it was sent is refused, and so is JSON that would take too
// much memory once decoded.
package jsonvalue

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	// Decoding with encoding/json takes a large share of the CPU of a stage that runs no SQL.
	fastjson "github.com/goccy/go-json"

	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	// maxFootprint bounds the memory of a decoded value. Any list of strings or
	// numbers that fits the 64 MiB of a message is within it.
	maxFootprint = 6 * 64 << 20
	// maxErrorText bounds how much of a value an error may quote.
	maxErrorText = 8 << 10
)

// ErrUnsendable marks a message that no retry could make fit for the wire.
var ErrUnsendable = errors.New("message cannot be sent")

// Unsendable is fmt.Errorf for an error that wraps ErrUnsendable.
func Unsendable(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnsendable, fmt.Errorf(format, args...))
}

// Marshal encodes an application's value, or says why it would not arrive as it is.
// It takes a pointer, so that marshalers with pointer receivers are found.
func Marshal[T any](value *T) (json.RawMessage, error) { return marshal(value, changeFinder{}) }

// MarshalProperty is Marshal for a type that the generator has not checked.
func MarshalProperty[T any](value *T) (json.RawMessage, error) {
	return marshal(value, changeFinder{checksFields: true})
}

func marshal[T any](value *T, finder changeFinder) (json.RawMessage, error) {
	info := infoFor[T]()
	data, err := json.Marshal(value)
	if err != nil {
		return nil, Unsendable("%v: %w", info.Type, err)
	}
	if !utf8.Valid(data) {
		return nil, Unsendable("%v: its JSON is not valid UTF-8", info.Type)
	}
	if err := cmp.Or(checkNesting(data, info), checkFootprint(data, info, maxFootprint)); err != nil {
		return nil, Unsendable("%v: %w", info.Type, err)
	}
	if c := finder.search(reflect.ValueOf(value).Elem(), info, data); c != nil {
		if finder.normalized {
			return nil, Unsendable("%v%s %s", info.Type, c.path, c.problem)
		}
		copied := *value
		normalize(reflect.ValueOf(&copied).Elem(), info, false)
		finder.normalized = true
		return marshal(&copied, finder)
	}
	if info.traits&hasCustomDecoder != 0 { // only trying tells whether it takes what was written
		if err := decodeValue(data, new(T), info); err != nil {
			return nil, Unsendable("%v cannot be decoded from its own JSON: %w", info.Type, err)
		}
	}
	return data, nil
}

// Unmarshal decodes an application's value. It never makes one up: missing data is
// an error, and so is a null that no T is written as.
func Unmarshal[T any](data json.RawMessage) (T, error) {
	var value T
	info := infoFor[T]()
	err := checkFootprint(data, info, maxFootprint)
	if len(data) == 0 {
		err = errors.New("the message holds no value")
	}
	if err == nil {
		err = decodeValue(data, &value, info)
	}
	if err == nil && string(data) == "null" && !isNull(reflect.ValueOf(&value).Elem(), info) {
		err = errors.New("the message holds null in place of a value")
	}
	if err != nil {
		return *new(T), fmt.Errorf("cannot decode %v: %w", info.Type, err)
	}
	return value, nil
}

// UnmarshalWithin decodes one of the runtime's own types, unless that would take more
// than limit bytes of memory. After an error, value holds what was decoded so far.
func UnmarshalWithin[T any](data []byte, value *T, limit int) error {
	info := infoFor[T]()
	if err := checkFootprint(data, info, limit); err != nil {
		return err
	}
	return decodeValue(data, value, info)
}

// CheckWithin refuses the JSON of a T that UnmarshalWithin would find too large.
func CheckWithin[T any](data []byte, limit int) error {
	return checkFootprint(data, infoFor[T](), limit)
}

// CheckTogether refuses values of type T if together they are too large to decode.
func CheckTogether[T any](values []json.RawMessage) error {
	info, size := infoFor[T](), 0
	for _, data := range values {
		size += len(data)
	}
	if size <= affordableTokens(info, maxFootprint-size) {
		return nil
	}
	all := scanner{limit: maxFootprint, depth: maxDecodedNesting}
	for _, data := range values {
		if err := all.scan(data, info); err != nil {
			return fmt.Errorf("cannot decode the gather of %v: %w", info.Type, err)
		}
	}
	return nil
}

// decodeValue follows the rules of encoding/json, at several times its speed.
func decodeValue(data []byte, value any, info *typeInfo) error {
	if info.traits&hasFloat32 != 0 {
		data = widenFloat32s(data, info)
	}
	err := fastjson.Unmarshal(data, value)
	if err != nil && len(err.Error()) > maxErrorText { // it may quote any amount of its input
		return errors.New(printable.Cut(err.Error(), maxErrorText))
	}
	return err
}
