package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/display"
)

// errFindings ends a command that has printed its findings.
var errFindings = errors.New("findings")

// report prints the diagnostics, and returns errFindings if there are any.
func report(diagnostics []gen.Diagnostic) error {
	for _, d := range diagnostics {
		fmt.Fprintln(os.Stderr, display.Printable(d.String()))
	}
	if len(diagnostics) > 0 {
		return errFindings
	}
	return nil
}
