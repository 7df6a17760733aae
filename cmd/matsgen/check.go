package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/matsgen/matsgen/gen"
)

var checkCommand = command{
	name:    "check",
	args:    "[flags] [packages]",
	summary: "print a diff if the generated files are not up to date",
	help: `
Check writes nothing. For each generated file that is stale, missing or orphaned,
it prints a diff to standard output and a line to standard error. That includes
the output of each //go:generate line in the packages that runs matsgen typescript.

The exit code is 0 if all are up to date, 1 if any is not or the source has
mistakes, and 2 if it could not run.`,
	setup: func(*flag.FlagSet) action { return check },
}

func check(ctx context.Context, config gen.Config) error {
	result, err := analyzeAndWarn(ctx, config)
	if err != nil {
		return err
	}
	return printChanges(result, "matsgen")
}

// printChanges returns errFindings if there are any. The remedy is the command that writes them.
func printChanges(result *gen.Result, remedy string) error {
	changes, err := result.Changes()
	if err != nil || len(changes) == 0 {
		return err
	}
	for _, change := range changes {
		name := filepath.ToSlash(change.Path)
		from, to, what := "a/"+name, "b/"+name, "is stale; run "+remedy+", and commit the change"
		switch {
		case change.Old == nil:
			from, what = "/dev/null", "is missing; run "+remedy+", and commit the new file"
		case change.New == nil:
			to, what = "/dev/null", "is orphaned; run "+remedy+", and commit the removal"
		}
		fmt.Print(escape(string(diff.Diff(from, change.Old, to, change.New))))
		fmt.Fprintln(os.Stderr, escape(name), what)
	}
	return errFindings
}
