package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/printable"
)

// errFindings ends a command that has printed its findings.
var errFindings = errors.New("findings")

// escape spells out what a terminal would obey rather than show, apart from tabs and line feeds.
func escape(text string) string { return printable.Escape(text, "\t\n", printable.Go) }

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
