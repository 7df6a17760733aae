// Package display prepares text and paths for a terminal.
package display

import (
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes what a terminal would obey rather than show, apart from tabs and line feeds.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\t' && r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Relative returns an absolute path as seen from dir, if it can.
func Relative(dir, path string) string {
	if dir, err := filepath.Abs(dir); err == nil {
		if rel, err := filepath.Rel(dir, path); err == nil {
			return rel
		}
	}
	return path
}
