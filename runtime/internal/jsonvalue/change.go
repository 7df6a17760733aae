package jsonvalue

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"unicode/utf8"
	"unsafe"

	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	notText      = "is not valid UTF-8; use []byte for binary data"
	maxQuotedKey = 48
)

// A change is a part of a value that would not arrive as it is.
type change struct{ path, problem string }

func changed(problem string) *change {
	if problem == "" {
		return nil
	}
	return &change{problem: problem}
}

func (c *change) under(step string) *change {
	return &change{printable.Cut(step+c.path, maxErrorText/8), c.problem}
}

// A changeFinder searches a value that encoding/json has just written.
type changeFinder struct {
	data []byte
	// checksText is set if data holds U+FFFD, which encoding/json makes of invalid
	// UTF-8 without a word. That character is rare, so the search for it is too.
	checksText bool
	// checksFields asks for unexported fields to be found, as the generator would.
	checksFields bool
	// normalized says that the value is a copy which has been through normalize.
	normalized bool
	// inCustom is set beneath a custom marshaler. What that writes is its author's
	// choice, so a part counts only if its usual JSON is in data.
	inCustom bool
	// seen keeps that search out of cycles, which JSON has not ruled out there.
	seen map[reference]bool
}

type reference struct {
	info    *typeInfo
	address unsafe.Pointer
}

func (f changeFinder) search(v reflect.Value, info *typeInfo, data []byte) *change {
	f.data, f.checksText = data, bytes.Contains(data, []byte(`\ufffd`)) || bytes.Contains(data, []byte("\ufffd"))
	return f.find(v, info)
}

func (f changeFinder) skips(info *typeInfo) bool { return info.traits&mayChange == 0 && !f.checksText }

func (f changeFinder) find(v reflect.Value, info *typeInfo) *change {
	switch {
	case f.skips(info):
		return nil
	case info.standard != nil:
		if info.standard.check == nil || !v.CanInterface() {
			return nil
		}
		return f.ifWritten(v, info.standard.check(v))
	case info.custom && !f.inCustom:
		f.inCustom, f.seen = true, map[reference]bool{}
	}
	switch info.kind {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return f.ifWritten(v, notText)
		}
	case reflect.Interface:
		if !v.IsNil() {
			return f.find(v.Elem(), infoOf(v.Elem().Type()))
		}
	case reflect.Struct:
		return f.inFields(v, info)
	case reflect.Array:
		return f.inElements(v, info)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return f.behind(v, info)
	}
	return nil
}

// ifWritten returns a change for the problem of v, unless there is none or v is not in the JSON.
func (f changeFinder) ifWritten(v reflect.Value, problem string) *change {
	if problem != "" && f.inCustom {
		if text := written(v); len(text) <= len(`""`) || !bytes.Contains(f.data, text) {
			return nil
		}
	}
	return changed(problem)
}

// written returns the JSON of v alone, or nil.
func written(v reflect.Value) []byte {
	if !v.CanInterface() {
		return nil
	}
	text, _ := json.Marshal(addressable(v).Addr().Interface())
	return text
}

// behind searches what a pointer, a slice or a map refers to.
func (f changeFinder) behind(v reflect.Value, info *typeInfo) *change {
	if v.IsNil() || f.seen[reference{info, v.UnsafePointer()}] {
		return nil
	}
	if f.inCustom {
		f.seen[reference{info, v.UnsafePointer()}] = true
	}
	switch {
	case info.kind == reflect.Slice:
		return f.inElements(v, info)
	case info.kind == reflect.Map:
		return f.inEntries(v, info)
	case f.inCustom:
	case (info.elem.custom || info.elem.standard != nil) && v.Elem().IsZero():
		// If that is written as null, as a uuid.NullUUID is, it holds no more than a nil pointer does.
	case isNull(v.Elem(), info.elem):
		return changed("points to a value that JSON writes as null, and so would arrive as a nil pointer; make it nil, or drop the pointer")
	}
	return f.find(v.Elem(), info.elem)
}

func isNull(v reflect.Value, info *typeInfo) bool {
	switch {
	case !info.mayBeNull():
		return false
	case info.custom || info.standard != nil:
		return string(written(v)) == "null"
	}
	return v.IsNil()
}

func (f changeFinder) inElements(v reflect.Value, info *typeInfo) *change {
	if info.elem.kind == reflect.Uint8 && info.elem.standard == nil {
		return nil
	}
	for i := range v.Len() {
		if c := f.find(v.Index(i), info.elem); c != nil {
			return c.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func (f changeFinder) inEntries(v reflect.Value, info *typeInfo) *change {
	var texts map[string]bool
	if !f.inCustom && info.hasTextKeys() {
		texts = make(map[string]bool, v.Len())
	}
	for key, element := range v.Seq2() {
		c := f.find(key, info.key)
		if c == nil && texts != nil {
			c = changed(checkKey(key, texts))
		}
		if c == nil {
			c = f.find(element, info.elem)
		}
		if c != nil {
			return c.under(fmt.Sprintf("[%q]", printable.Cut(fmt.Sprint(key), maxQuotedKey)))
		}
	}
	return nil
}

// checkKey checks a map's key that decodes itself, given the texts of the keys before it.
func checkKey(key reflect.Value, texts map[string]bool) (problem string) {
	if key.Kind() == reflect.String { // JSON writes it as it is, and yet reads it with its method
		arrived := reflect.New(key.Type())
		if reader, ok := reflect.TypeAssert[encoding.TextUnmarshaler](arrived); ok && (reader.UnmarshalText([]byte(key.String())) != nil || !arrived.Elem().Equal(key)) {
			return "is a key that its UnmarshalText does not read back, since JSON never calls MarshalText on a key that is a string"
		}
	} else if writer, ok := reflect.TypeAssert[encoding.TextMarshaler](key); ok {
		text, _ := writer.MarshalText() // it has just succeeded
		if texts[string(text)] {
			return "has the same text as another key, so one of them would be lost"
		}
		texts[string(text)] = true
	}
	return ""
}

func (f changeFinder) inFields(v reflect.Value, info *typeInfo) *change {
	for i := range info.fields {
		field := &info.fields[i]
		if field.name != "" && f.skips(field.typeInfo) {
			continue
		}
		value, err := v.FieldByIndexErr(field.index)
		var c *change
		switch {
		case err != nil: // it is behind a nil pointer
		case field.name != "":
			if !field.omits(value) {
				c = f.find(value, field.typeInfo)
			}
		case !f.inCustom:
			if f.checksFields && !value.IsZero() {
				c = changed(`is unexported, so JSON leaves it out; export it, or tag it json:"-"`)
			}
		case info.custom && v.CanInterface():
			value = addressable(v).FieldByIndex(field.index)
			c = f.find(reflect.NewAt(value.Type(), value.Addr().UnsafePointer()).Elem(), field.typeInfo)
		}
		if c != nil {
			return c.under("." + field.goName)
		}
	}
	return nil
}

// omits reports whether encoding/json leaves out the field, among those values that could change.
func (field *fieldInfo) omits(v reflect.Value) bool {
	if field.omitEmpty && field.kind == reflect.String && v.Len() == 0 {
		return true
	}
	if !field.omitZero {
		return false
	}
	if v.IsZero() || !v.CanInterface() {
		return true
	}
	if field.kind != reflect.Pointer {
		v = addressable(v).Addr()
	}
	zeroer, ok := reflect.TypeAssert[interface{ IsZero() bool }](v)
	return ok && zeroer.IsZero()
}
