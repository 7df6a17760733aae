// Package display turns figures, ids and the text of messages into what a page shows.
package display

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/printable"
)

// Number groups the digits.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count takes the noun's singular, or both forms as "retry/retries".
func Count(n int, noun string) string {
	one, many, _ := strings.Cut(noun, "/")
	return Number(n) + " " + english.PluralWord(n, one, many)
}

// Rate has a decimal only below 10.
func Rate(perSecond float64) string {
	if perSecond == 0 || perSecond >= 10 {
		return humanize.Comma(int64(perSecond + 0.5))
	}
	return strconv.FormatFloat(perSecond, 'f', 1, 64)
}

// Visible spells out the characters that would hide or reorder a message's text.
// Markup is the templates' to escape.
func Visible(text string) string { return printable.Escape(text, "\n\t", printable.JSON) }

// Shorten is Visible for about limit bytes at most.
func Shorten(text string, limit int) string { return Visible(printable.Cut(text, limit)) }

// EndpointOf returns the endpoint of a stage.
func EndpointOf(stage string) string {
	endpoint, _ := admin.SplitStage(stage)
	return endpoint
}

// ServiceOf returns the service of an endpoint or a stage.
func ServiceOf(id string) string {
	service, _, _ := strings.Cut(id, ".")
	return service
}

// FirstLine returns what precedes the first line break.
func FirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// BoxLink is the address of a page about a box.
func BoxLink(page string, box admin.Box) string {
	query := url.Values{"endpoint": {box.Endpoint}}
	if box.Muted {
		query.Set("muted", "1")
	}
	return page + "?" + query.Encode()
}

// EndpointLink is the address of an endpoint's page.
func EndpointLink(id string) string { return "endpoint?id=" + url.QueryEscape(id) }

// MaxRows bounds a table.
const MaxRows = 300

// A Part is the start of a list that may be too long for a page.
type Part[T any] struct {
	Items   []T
	Omitted int
}

// FirstOf returns at most limit items, and counts the rest.
func FirstOf[T any](items []T, limit int) Part[T] {
	limit = min(max(limit, 0), len(items))
	return Part[T]{items[:limit:limit], len(items) - limit}
}

// Add appends an item, or only counts it if there are limit items already.
func (p *Part[T]) Add(item T, limit int) {
	if len(p.Items) < limit {
		p.Items = append(p.Items, item)
	} else {
		p.Omitted++
	}
}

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
