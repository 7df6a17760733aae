package flow

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"unicode/utf8"

	fastjson "github.com/goccy/go-json"
)

// Marshal encodes an application's value, or says why it would not survive.
// It takes a pointer, so that marshalers with pointer receivers are found.
func Marshal[T any](value *T) (json.RawMessage, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, unsendable("%v: %w", reflect.TypeFor[T](), err)
	}
	if !utf8.Valid(data) {
		return nil, unsendable("%v: its JSON is not valid UTF-8", reflect.TypeFor[T]())
	}
	// encoding/json turns invalid UTF-8 into U+FFFD without a word. That
	// character is rare, so the slow search for the culprit is too.
	if bytes.Contains(data, []byte(`\ufffd`)) || bytes.Contains(data, []byte("\ufffd")) {
		if path, found := findInvalidText(reflect.ValueOf(value)); found {
			return nil, unsendable("%v%s is not valid UTF-8; use []byte for binary data", reflect.TypeFor[T](), path)
		}
	}
	return data, nil
}

// Unmarshal decodes an application's value. No data means the zero value.
// The decoder follows the rules of encoding/json, at several times its speed.
func Unmarshal[T any](data json.RawMessage) (T, error) {
	var value T
	if len(data) == 0 {
		return value, nil
	}
	if err := fastjson.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("cannot decode %v: %w", reflect.TypeFor[T](), err)
	}
	return value, nil
}

// findInvalidText visits only what encoding/json has just written, which rules
// out cycles.
func findInvalidText(v reflect.Value) (path string, found bool) {
	if !v.IsValid() || marshalsItself(v) {
		return "", false
	}
	switch v.Kind() {
	case reflect.String:
		return "", !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return findInvalidText(v.Elem())
	case reflect.Struct:
		return findInFields(v, map[reflect.Type]bool{})
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			break
		}
		for i := range v.Len() {
			if path, found := findInvalidText(v.Index(i)); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	case reflect.Map:
		for key, element := range v.Seq2() {
			_, badKey := findInvalidText(key)
			if path, found := findInvalidText(element); found || badKey {
				return fmt.Sprintf("[%q]%s", Cut(fmt.Sprint(key), MaxName), path), true
			}
		}
	}
	return "", false
}

// findInFields, like encoding/json, enters each embedded struct type only once.
func findInFields(v reflect.Value, entered map[reflect.Type]bool) (path string, found bool) {
	entered[v.Type()] = true
	for field, value := range v.Fields() {
		embedded := reflect.Indirect(value)
		switch {
		case field.Tag.Get("json") == "-":
		case field.Anonymous && embedded.Kind() == reflect.Struct:
			if !entered[embedded.Type()] {
				path, found = findInFields(embedded, entered)
			}
		case field.IsExported():
			path, found = findInvalidText(value)
		}
		if found {
			return "." + field.Name + path, true
		}
	}
	return "", false
}

func marshalsItself(v reflect.Value) bool {
	t := v.Type()
	if v.CanAddr() && v.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) ||
		t.Implements(reflect.TypeFor[interface{ MarshalText() ([]byte, error) }]())
}
