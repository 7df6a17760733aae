package display

import (
	"bytes"
	"strings"
)

// An Excerpt is the start of a JSON value, indented.
type Excerpt struct {
	Text string
	// Size is that of the whole value, and Cut says that Text is not all of it.
	Size int
	Cut  bool
}

// ExcerptOf stops at about limit bytes. json.Indent cannot, and a small value that
// is deeply nested would make it write hundreds of megabytes.
func ExcerptOf(value []byte, limit int) Excerpt {
	var out []byte
	depth, quoted, escaped := 0, false, false
	newline := func() { out = append(out, "\n"+strings.Repeat("  ", max(depth, 0))...) }
	for i, c := range value {
		if len(out) >= limit {
			return Excerpt{Visible(string(out)), len(value), true}
		}
		switch {
		case quoted:
			quoted, escaped = escaped || c != '"', !escaped && c == '\\'
		case c == ' ', c == '\t', c == '\r', c == '\n':
			continue
		case c == '"':
			quoted = true
		case c == '}', c == ']':
			if depth--; len(out) > 0 && out[len(out)-1] != c-2 { // c-2 is its opening bracket
				newline()
			}
		}
		out = append(out, c)
		switch {
		case quoted:
		case c == ':':
			out = append(out, ' ')
		case c == ',':
			newline()
		case c == '{', c == '[':
			if depth++; !bytes.HasPrefix(bytes.TrimLeft(value[i+1:], " \t\r\n"), []byte{c + 2}) {
				newline()
			}
		}
	}
	return Excerpt{Text: Visible(string(out)), Size: len(value)}
}
