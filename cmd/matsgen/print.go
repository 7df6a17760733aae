package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/matsgen/matsgen/gen"
)

// errFindings ends a command that has printed its findings.
var errFindings = errors.New("findings")

// report prints the diagnostics, and returns errFindings if there are any.
func report(diagnostics []gen.Diagnostic) error {
	for _, d := range diagnostics {
		fmt.Fprintln(os.Stderr, printable(d.String()))
	}
	if len(diagnostics) > 0 {
		return errFindings
	}
	return nil
}

// printable escapes what a terminal would obey rather than show, apart from tabs and line feeds.
func printable(text string) string {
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

// relative shortens an absolute path for display.
func relative(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if rel, err := filepath.Rel(dir, path); err == nil {
			return rel
		}
	}
	return path
}
