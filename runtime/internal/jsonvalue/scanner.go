package jsonvalue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
)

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
	for end := start + 1; ; end++ {
		n := bytes.IndexByte(data[end:], '"')
		if n < 0 {
			return len(data)
		}
		end += n
		backslashes := 0
		for data[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end + 1
		}
	}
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

// field finds a field as the decoder does: by its exact name, or else in any case.
func (s *scanner) field(object *typeInfo, quoted []byte) *typeInfo {
	name := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		var unescaped string
		_ = json.Unmarshal(quoted, &unescaped)
		name = []byte(unescaped)
		s.used += 256 + 2*len(name) // about what that allocated
	}
	for i := range object.fields {
		if object.fields[i].name == string(name) {
			return object.fields[i].typeInfo
		}
	}
	for i := range object.fields {
		if bytes.EqualFold([]byte(object.fields[i].name), name) {
			return object.fields[i].typeInfo
		}
	}
	s.used += 16 // it takes only time, which this bounds too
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
