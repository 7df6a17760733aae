package jsonvalue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

const (
	// maxDecodedNesting is where both JSON decoders give up.
	maxDecodedNesting = 10_000
	// maxNesting leaves room for the envelope around a value.
	maxNesting = maxDecodedNesting - 10
)

// checkFootprint refuses JSON that would take more than limit bytes once decoded, not
// counting raw JSON and bytes. Three bytes of "{}," can stand for a struct of any size,
// so this has to be known before the decoder allocates. Most JSON is too short to need a scan.
func checkFootprint(data []byte, info *typeInfo, limit int) error {
	affordable := affordableTokens(info, limit-len(data))
	if len(data) <= affordable || count(data, ",:[{") <= affordable {
		return nil
	}
	return (&scanner{limit: limit, depth: maxDecodedNesting}).scan(data, info)
}

// affordableTokens is how many tokens cannot pass the limit, even if each allocates an
// element and what that points to.
func affordableTokens(info *typeInfo, limit int) int { return limit / (2 * info.widest) }

// checkNesting refuses a value that could not be decoded within an envelope.
func checkNesting(data []byte, info *typeInfo) error {
	if info.traits&mayNest == 0 || len(data) <= maxNesting || count(data, "[{") <= maxNesting {
		return nil
	}
	return (&scanner{depth: maxNesting}).scan(data, nil)
}

func count(data []byte, characters string) (n int) {
	for i := range len(characters) {
		n += bytes.Count(data, []byte{characters[i]})
	}
	return n
}

// A scanner follows JSON and its Go type side by side. It leaves the syntax to the
// decoder, which stops at the first mistake. A nil type stands for JSON that is
// skipped or kept as text.
type scanner struct {
	// limit is the memory that the value may take, and depth how far it may nest.
	limit, depth int
	// onFloat32, if set, is given the JSON from each float32 on.
	onFloat32 func(rest []byte)

	used int
	// open holds the arrays and objects that have not ended.
	open []container
	// next is the type of the value that comes next.
	next *typeInfo
}

// maxHops ends the way through pointers and wrappers that lead back to themselves.
const maxHops = 16

type container struct {
	info    *typeInfo
	isArray bool
}

func (s *scanner) scan(data []byte, info *typeInfo) error {
	s.expect(info, 0, data)
	var text []byte // the latest string
	for i := 0; i < len(data) && s.used <= s.limit; i++ {
		switch c := data[i]; c {
		case '"':
			text = data[i:endOfString(data, i)]
			i += len(text) - 1
		case '[', '{':
			if len(s.open) == s.depth {
				return fmt.Errorf("it is nested more than %d deep", s.depth)
			}
			s.open = append(s.open, container{s.next, c == '['})
			if c == '{' && s.next != nil {
				s.used += s.next.opened
			}
			s.element(data[i+1:])
		case ',':
			s.element(data[i+1:])
		case ':':
			s.member(text, data[i+1:])
			text = nil
		case ']', '}':
			s.open = s.open[:max(0, len(s.open)-1)]
		}
	}
	if s.used > s.limit {
		return fmt.Errorf("it would take more than %d bytes of memory once decoded", s.limit)
	}
	return nil
}

// endOfString returns the index after the string that starts at data[start].
func endOfString(data []byte, start int) int {
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(data)
}

// within returns the type of the innermost container, if that is of the given sort.
func (s *scanner) within(array bool) *typeInfo {
	if n := len(s.open); n > 0 && s.open[n-1].isArray == array {
		return s.open[n-1].info
	}
	return nil
}

func (s *scanner) element(rest []byte) {
	switch list := s.within(true); {
	case list == nil || list.elem == nil:
		s.next = nil
	case list.kind == reflect.Array:
		s.expect(list.elem, 0, rest)
	default:
		s.expect(list.elem, list.elem.size, rest)
	}
}

func (s *scanner) member(quoted, rest []byte) {
	switch object := s.within(false); {
	case object == nil || len(quoted) < len(`""`):
		s.next = nil
	case object.key != nil:
		s.expect(object.elem, len(quoted)+object.key.size+object.elem.size, rest)
	default:
		s.expect(s.field(object, quoted), 0, rest)
	}
}

func (s *scanner) field(object *typeInfo, quoted []byte) *typeInfo {
	name := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		var unescaped string
		_ = json.Unmarshal(quoted, &unescaped)
		name = []byte(unescaped)
		s.used += 256 + 2*len(name) // about what that allocated
	}
	if field := object.fieldNamed(name); field != nil {
		return field.typeInfo
	}
	s.used += 16 // it takes only time, which this bounds too
	return nil
}

// fieldNamed finds a field as the decoder does: by its exact name, or else in any case.
func (info *typeInfo) fieldNamed(name []byte) *fieldInfo {
	for i := range info.fields {
		if info.fields[i].name == string(name) {
			return &info.fields[i]
		}
	}
	for i := range info.fields {
		if bytes.EqualFold([]byte(info.fields[i].name), name) {
			return &info.fields[i]
		}
	}
	return nil
}

// expect notes that rest starts with a value of the type, which takes size bytes.
func (s *scanner) expect(info *typeInfo, size int, rest []byte) {
	for len(rest) > 0 && rest[0] <= ' ' {
		rest = rest[1:]
	}
	if len(rest) == 0 || rest[0] == ']' {
		return
	}
	s.used += size
	for hops := 0; info != nil && rest[0] != 'n' && hops < maxHops; hops++ {
		if info.kind == reflect.Pointer {
			info = info.elem
			s.used += info.size
			continue
		}
		if info.wrapped == nil || rest[0] != '[' && rest[0] != '{' {
			break
		}
		info = info.wrapped
	}
	switch s.next = info; {
	case info == nil:
	case info.kind == reflect.String && rest[0] == '"':
		s.used += endOfString(rest, 0) - len(`""`)
	case info.kind == reflect.Float32 && s.onFloat32 != nil:
		s.onFloat32(rest)
	}
}

// widenFloat32s writes out in full each float32 that the fast decoder would get wrong.
// That reads a float64 first, which overflows for the largest float32 and misrounds
// 7.038531e-26. JSON writes such extremes with an exponent.
//
// Leaving these types to encoding/json would not do, since it skips the unmarshalers of
// anonymous structs and of defined pointer types.
func widenFloat32s(data []byte, info *typeInfo) []byte {
	if !bytes.Contains(data, []byte("e+")) && !bytes.Contains(data, []byte("e-")) {
		return data
	}
	var widened []byte
	copied := 0
	s := scanner{limit: maxFootprint, depth: maxDecodedNesting, onFloat32: func(rest []byte) {
		rest = bytes.TrimPrefix(rest, []byte(`"`)) // the tag option "string"
		start := len(data) - len(rest)
		number := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789+-.e"))]
		if bytes.IndexByte(number, 'e') < 0 {
			return
		}
		narrow, err := strconv.ParseFloat(string(number), 32)
		wide, _ := strconv.ParseFloat(string(number), 64)
		if err == nil && (math.Abs(wide) > math.MaxFloat32 || float32(wide) != float32(narrow)) {
			widened = strconv.AppendFloat(append(widened, data[copied:start]...), narrow, 'e', -1, 64)
			copied = start + len(number)
		}
	}}
	if s.scan(data, info) != nil || widened == nil {
		return data
	}
	return append(widened, data[copied:]...)
}
