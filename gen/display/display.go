// Package display prepares text and paths for a terminal.
package display

import (
	"path/filepath"

	"github.com/matsgen/matsgen/internal/printable"
)

// Printable escapes what a terminal would obey rather than show, apart from tabs and line feeds.
func Printable(text string) string {
	return printable.Escape(text, "\t\n", printable.Go)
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
