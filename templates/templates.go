// Package templates holds the text that the generator fills in. Go code proper
// is built with jennifer; the prose of its doc comments lives here.
package templates

import (
	_ "embed"
	"fmt"
	"strings"
	"text/template"
	"time"
)

//go:embed comments.tmpl
var commentsText string

var comments = template.Must(template.New("comments").Funcs(template.FuncMap{"duration": duration}).Parse(commentsText))

// duration formats d as a directive would: 30d rather than 720h0m0s.
func duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	default:
		return d.String()
	}
}

// Comment returns the prose of the named doc comment. Blank lines separate its
// paragraphs; other line breaks mean nothing, and are the caller's to redo.
func Comment(name string, data any) (string, error) {
	var text strings.Builder
	err := comments.ExecuteTemplate(&text, name, data)
	return strings.TrimSpace(text.String()), err
}
