// Package display turns figures, ids and the text of messages into what a page shows.
package display

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/printable"
)

// Number groups the digits.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count takes the noun's singular, or both forms as "retry/retries".
func Count(n int, noun string) string {
	one, many, irregular := strings.Cut(noun, "/")
	switch {
	case n == 1:
		return "1 " + one
	case irregular:
		return Number(n) + " " + many
	}
	return Number(n) + " " + one + "s"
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
