package flow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	fastjson "github.com/goccy/go-json"
)

// maxFootprint bounds the memory of a decoded value. Any list of
// strings or numbers that fits a message is within it.
const maxFootprint = 6 * MaxSize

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
		return nil, unsendable("%v: %w", info.Type, err)
	}
	if !utf8.Valid(data) {
		return nil, unsendable("%v: its JSON is not valid UTF-8", info.Type)
	}
	if err := cmp.Or(checkNesting(data, info), checkFootprint(data, info, maxFootprint)); err != nil {
		return nil, unsendable("%v: %w", info.Type, err)
	}
	if c := finder.search(reflect.ValueOf(value).Elem(), info, data); c != nil {
		if finder.normalized {
			return nil, unsendable("%v%s %s", info.Type, c.path, c.problem)
		}
		copied := *value
		normalize(reflect.ValueOf(&copied).Elem(), info, false)
		finder.normalized = true
		return marshal(&copied, finder)
	}
	if info.traits&hasCustomDecoder != 0 { // only trying tells whether it takes what was written
		if err := decodeValue(data, new(T), info); err != nil {
			return nil, unsendable("%v cannot be decoded from its own JSON: %w", info.Type, err)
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

// CheckResults refuses the answers of a gather if together they are too large to decode.
func CheckResults[T any](e *Envelope) error {
	info, size := infoFor[T](), 0
	for _, result := range e.Results {
		size += len(result.Data)
	}
	if size <= affordableTokens(info, maxFootprint-size) {
		return nil
	}
	all := scanner{limit: maxFootprint, depth: maxDecodedNesting}
	for _, result := range e.Results {
		if err := all.scan(result.Data, info); err != nil {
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
	return brief(fastjson.Unmarshal(data, value))
}

// brief cuts a decoder's error, which may quote any amount of its input.
func brief(err error) error {
	if err != nil && len(err.Error()) > maxText {
		return errors.New(Cut(err.Error(), maxText))
	}
	return err
}
