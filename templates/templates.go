// Package templates holds the text that the generator fills in. Go code proper
// is built with jennifer; the prose of its doc comments lives here.
package templates

import (
	_ "embed"
	"strings"
	"text/template"
)

//go:embed comments.tmpl
var commentsText string

var comments = template.Must(template.New("comments").Parse(commentsText))

// Comment returns the prose of the named doc comment. Blank lines separate its
// paragraphs; other line breaks mean nothing, and are the caller's to redo.
func Comment(name string, data any) (string, error) {
	var text strings.Builder
	err := comments.ExecuteTemplate(&text, name, data)
	return strings.TrimSpace(text.String()), err
}
