package jsonvalue

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/matsgen/matsgen/runtime/printable"
)

// maxQuoted bounds each part of an error that comes from the JSON.
const maxQuoted = 200

// CheckSyntax says why a body is not one JSON value that an envelope can hold.
func CheckSyntax(body []byte) error {
	switch {
	case len(body) == 0:
		return errors.New("the body is empty")
	case !utf8.Valid(body):
		return errors.New("the body is not valid UTF-8")
	case !json.Valid(body):
		err := json.Unmarshal(body, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("the body is not JSON: %w, at byte %d", err, syntax.Offset)
		}
		return fmt.Errorf("the body is not JSON: %w", err)
	case len(body) > maxNesting && (&scanner{depth: maxNesting}).scan(body, nil) != nil:
		return fmt.Errorf("the body is nested more than %d deep", maxNesting)
	}
	return nil
}

// CheckFit says why a body, which has passed [CheckSyntax], is no value of the type. It is for
// JSON that no compiler has checked, and names the field at fault in terms of JSON alone.
//
// Beyond what decoding refuses, it refuses what would silently become a zero: a null for a field
// that is required, and a field that seems misspelt. A field that is only unknown or only missing
// passes, since the sender may be a release ahead or behind.
func CheckFit(body []byte, t reflect.Type) error {
	info := infoOf(t)
	if err := checkFootprint(body, info, maxFootprint); err != nil {
		return fmt.Errorf("the body is too large: %w", err)
	}
	c := fitChecker{rest: body}
	problem := c.value(info)
	switch path := strings.TrimPrefix(strings.Join(c.path, ""), "."); {
	case problem == "":
		return nil
	case path == "":
		return errors.New("the body " + problem)
	default:
		return fmt.Errorf("the field %s %s", printable.Cut(path, maxQuoted), problem)
	}
}

// A fitChecker reads valid JSON once, beside its type. Its methods return the problem that they
// have found, if any, and path then leads there.
type fitChecker struct {
	rest []byte
	path []string
	// compared counts the pairs of names that have been tried for a misspelling.
	compared int
}

// maxCompared keeps a long list of objects with unknown fields from taking minutes.
const maxCompared = 100_000

// peek moves to the next value, name or closing bracket, and returns its first byte.
func (c *fitChecker) peek() byte {
	c.rest = bytes.TrimLeft(c.rest, " \t\r\n,:")
	return c.rest[0]
}

// take returns the next value or name.
func (c *fitChecker) take() (raw []byte) {
	c.peek()
	end := 0
	for depth := 0; end == 0 || depth > 0; {
		switch c.rest[end] {
		case '"':
			end = endOfString(c.rest, end)
		case '{', '[':
			end, depth = end+1, depth+1
		case '}', ']':
			end, depth = end+1, depth-1
		default:
			for end++; depth == 0 && end < len(c.rest) && strings.IndexByte(" \t\r\n,}]", c.rest[end]) < 0; {
				end++
			}
		}
	}
	raw, c.rest = c.rest[:end], c.rest[end:]
	return raw
}

// each calls check for the members of the object or the array that comes next, until one has a problem.
func (c *fitChecker) each(check func() string) (problem string) {
	for c.rest = c.rest[1:]; c.peek() != '}' && c.peek() != ']'; {
		if problem := check(); problem != "" {
			return problem
		}
	}
	c.rest = c.rest[1:]
	return ""
}

// within is for a check of the member that step leads to.
func (c *fitChecker) within(step string, check func() string) (problem string) {
	c.path = append(c.path, step)
	if problem = check(); problem == "" {
		c.path = c.path[:len(c.path)-1]
	}
	return problem
}

func (c *fitChecker) value(info *typeInfo) (problem string) {
	first := c.peek()
	for hops := 0; info.kind == reflect.Pointer && first != 'n' && hops < maxHops; hops++ {
		info = info.elem
	}
	switch decodes := decodesItself(info.Type); {
	case first == 'n' && !info.mayBeNull() && (!decodes || !reflect.PointerTo(info.Type).Implements(jsonUnmarshaler) || info.standard != nil):
		return "must not be null"
	case decodes:
	case info.kind == reflect.Struct && first == '{':
		return c.object(info)
	case info.kind == reflect.Map && first == '{':
		return c.each(func() string { return c.entry(info) })
	case (info.kind == reflect.Slice || info.kind == reflect.Array) && first == '[':
		return c.array(info)
	}
	return checkLeaf(c.take(), info)
}

func (c *fitChecker) array(info *typeInfo) (problem string) {
	n := 0
	problem = c.each(func() string {
		n++
		return c.within("["+strconv.Itoa(n-1)+"]", func() string { return c.value(info.elem) })
	})
	if problem == "" && info.kind == reflect.Array && n != info.Len() {
		return fmt.Sprintf("must have %d elements, not %d", info.Len(), n)
	}
	return problem
}

func (c *fitChecker) entry(info *typeInfo) (problem string) {
	key := c.take()
	return c.within("["+string(key)+"]", func() string {
		if info.key.kind != reflect.String || decodesItself(info.key.Type) {
			keys := reflect.New(reflect.MapOf(info.key.Type, reflect.TypeFor[int]()))
			if json.Unmarshal(slices.Concat([]byte("{"), key, []byte(":0}")), keys.Interface()) != nil {
				return "has a name that is not " + cmp.Or(expected(info.key), "valid")
			}
		}
		return c.value(info.elem)
	})
}

func (c *fitChecker) object(info *typeInfo) (problem string) {
	var unknown []string
	present := map[string]bool{}
	problem = c.each(func() string {
		var name string
		_ = json.Unmarshal(c.take(), &name) // It is a valid string.
		field := info.fieldNamed([]byte(name))
		if field == nil || field.name == "" {
			if c.take(); len(unknown) < 64 && !slices.Contains(info.emptyFields, name) {
				unknown = append(unknown, name)
			}
			return ""
		}
		present[field.name] = true
		return c.within("."+field.name, func() string { return c.field(field) })
	})
	if problem != "" || len(unknown) == 0 {
		return problem
	}
	name, problem := c.misspelt(unknown, slices.DeleteFunc(slices.Clone(info.fields), func(f fieldInfo) bool { return f.name == "" || present[f.name] }))
	return c.within("."+name, func() string { return problem })
}

func (c *fitChecker) field(field *fieldInfo) (problem string) {
	switch first := c.peek(); {
	case first == 'n' && field.optional(): // Many languages write what is absent so.
		c.take()
		return ""
	case first == 'n' || !field.quoted:
		return c.value(field.typeInfo)
	}
	var text string
	if json.Unmarshal(c.take(), &text) != nil || checkLeaf([]byte(text), field.typeInfo) != "" {
		return "must be a string that holds " + cmp.Or(expected(field.typeInfo), "its value")
	}
	return ""
}

func (f *fieldInfo) optional() bool { return f.omitEmpty || f.omitZero }

// misspelt returns an unknown field that seems to stand for one of those that are missing.
func (c *fitChecker) misspelt(unknown []string, missing []fieldInfo) (name, problem string) {
	for _, name := range unknown {
		if c.compared += len(missing); c.compared > maxCompared {
			break
		}
		if i := slices.IndexFunc(missing, func(f fieldInfo) bool { return isNear(name, f.name) }); i >= 0 {
			return name, "is unknown; did you mean " + missing[i].name + "?"
		}
	}
	if i := slices.IndexFunc(missing, func(f fieldInfo) bool { return !f.optional() }); i >= 0 {
		return unknown[0], "is unknown, and the field " + missing[i].name + " is missing"
	}
	return "", ""
}

// isNear reports whether two names differ only in case, in separators or by one slip. Names that
// differ in their digits, as line1 and line2 do, are meant to differ.
func isNear(a, b string) bool {
	only := func(name string, keep func(rune) bool) string {
		return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !keep(r) }), "")
	}
	if len(a) > 2*len(b)+2 || only(a, unicode.IsDigit) != only(b, unicode.IsDigit) {
		return false
	}
	a, b = only(a, unicode.IsLetter), only(b, unicode.IsLetter)
	distance := levenshtein.ComputeDistance(a, b)
	swapped := distance == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
	return distance == 0 || len(b) > 3 && (distance == 1 || swapped)
}

// checkLeaf decodes with encoding/json, which unlike the fast decoder notices every overflow.
func checkLeaf(raw []byte, info *typeInfo) (problem string) {
	if info.Type == reflect.TypeFor[string]() && bytes.HasPrefix(raw, []byte(`"`)) {
		return ""
	}
	err := json.Unmarshal(raw, reflect.New(info.Type).Interface())
	switch {
	case err == nil:
		return ""
	case expected(info) != "":
		return "must be " + expected(info)
	}
	return "is not valid: " + printable.Cut(err.Error(), maxQuoted)
}

// expected describes the JSON of a type, or returns "" if only its own decoder can tell.
func expected(info *typeInfo) string {
	switch zero := reflect.Zero(info.Type); {
	case info.PkgPath() == "time" && info.Name() == "Time":
		return `a time such as "2006-01-02T15:04:05Z"`
	case decodesItself(info.Type) || info.standard != nil:
		return ""
	case zero.CanInt():
		return fmt.Sprintf("a whole number from %d to %d", int64(math.MinInt64)>>(64-info.Bits()), int64(math.MaxInt64)>>(64-info.Bits()))
	case zero.CanUint():
		return fmt.Sprintf("a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-info.Bits()))
	case zero.CanFloat():
		return fmt.Sprintf("a number that fits a %d-bit float", info.Bits())
	case info.kind == reflect.Slice && info.elem.kind == reflect.Uint8:
		return "a string in base64"
	}
	return map[reflect.Kind]string{
		reflect.Bool: "true or false", reflect.String: "a string",
		reflect.Slice: "an array", reflect.Array: "an array", reflect.Map: "an object", reflect.Struct: "an object",
	}[info.kind]
}
