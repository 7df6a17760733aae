package monitor

import (
	"fmt"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/matsgen/matsgen/printable"
	"github.com/matsgen/matsgen/runtime/admin"
)

var formats = template.FuncMap{
	"ago":        humanize.Time,
	"bytes":      func(n int) string { return humanize.IBytes(uint64(max(n, 0))) },
	"count":      count,
	"number":     number,
	"number64":   humanize.Comma,
	"rate":       rate,
	"utc":        func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"text":       visible,
	"line":       func(limit int, text string) string { return shorten(firstLine(text), limit) },
	"boxLink":    boxLink,
	"endpointOf": endpointOf,
	"stageName":  func(id string) string { _, name := admin.SplitStage(id); return name },
	"notReady":   admin.NotReady,
	"fileOf":     lastPart,
	"once":       onceField,
}

func number(n int) string { return humanize.Comma(int64(n)) }

// count takes the noun's singular, or both forms as "retry/retries".
func count(n int, noun string) string {
	one, many, irregular := strings.Cut(noun, "/")
	switch {
	case n == 1:
		return "1 " + one
	case irregular:
		return number(n) + " " + many
	}
	return number(n) + " " + one + "s"
}

func rate(perSecond float64) string {
	if perSecond == 0 || perSecond >= 10 {
		return humanize.Comma(int64(perSecond + 0.5))
	}
	return strconv.FormatFloat(perSecond, 'f', 1, 64)
}

// compact takes at most five characters.
func compact(n int64) string {
	if n < 10_000 {
		return humanize.Comma(n)
	}
	value, prefix := humanize.ComputeSI(float64(n))
	return fmt.Sprintf("%.3g%s", min(value, 999), prefix)
}

// visible spells out the characters that would hide or reorder a message's text.
// Markup is the templates' to escape.
func visible(text string) string { return printable.Escape(text, "\n\t", printable.JSON) }

func shorten(text string, limit int) string { return visible(printable.Cut(text, limit)) }

func endpointOf(stage string) string {
	endpoint, _ := admin.SplitStage(stage)
	return endpoint
}

func serviceOf(id string) string {
	service, _, _ := strings.Cut(id, ".")
	return service
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func boxLink(page string, box admin.Box) string {
	query := url.Values{"endpoint": {box.Endpoint}}
	if box.Muted {
		query.Set("muted", "1")
	}
	return page + "?" + query.Encode()
}

func endpointLink(id string) string { return "endpoint?id=" + url.QueryEscape(id) }

// containsFold reports whether any of the texts holds what was typed in a filter.
func containsFold(filter string, texts ...string) bool {
	filter = strings.ToLower(strings.TrimSpace(filter))
	for _, text := range texts {
		if filter == "" || strings.Contains(strings.ToLower(text), filter) {
			return true
		}
	}
	return false
}
