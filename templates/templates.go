// Package templates holds the text that the generator fills in. That is the
// code that users go on to edit, and the prose of generated doc comments; generated
// code proper is built with jennifer.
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

//go:embed stubs.tmpl
var stubsText string

var stubs = template.Must(template.New("stubs").Parse(stubsText))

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
	text, err := execute(comments, name, data)
	return strings.TrimSpace(text), err
}

// Stub returns the named part of a file of skeletons, unformatted.
func Stub(name string, data any) (string, error) { return execute(stubs, name, data) }

func execute(set *template.Template, name string, data any) (string, error) {
	var text strings.Builder
	err := set.ExecuteTemplate(&text, name, data)
	return text.String(), err
}
