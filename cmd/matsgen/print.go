package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/matsgen/matsgen/gen"
)

// errFindings ends a command that has printed its findings.
var errFindings = errors.New("findings")

// escape spells out what a terminal would obey rather than show, apart from tabs and line feeds.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == '\t' || r == '\n' {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

func printPaths(paths []string) {
	for _, path := range paths {
		fmt.Println(escape(path))
	}
}

// report prints the diagnostics, and returns errFindings if there are any.
func report(diagnostics []gen.Diagnostic) error {
	for _, d := range diagnostics {
		fmt.Fprintln(os.Stderr, escape(d.String()))
	}
	if len(diagnostics) > 0 {
		return errFindings
	}
	return nil
}
