package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/matsgen/matsgen/gen"
)

var breakingCommand = command{
	name:    "breaking",
	args:    "-against GITREF [flags] [packages]",
	summary: "report changes that would break messages in flight",
	help: `
Breaking compares the packages' contracts with the mats.lock files at GITREF,
which should be what is deployed. It reports a removed or renamed endpoint,
topic, stage, subscription or schedule, a stage whose callee, input or modifiers
no longer suit its flows, a field that was removed, renamed in JSON or retyped,
a constant, tag or marshaler that gives values another meaning, and a key= or
unique that was added, changed or removed. It changes no files.

Each finding shows the comment that acknowledges it, if it is intended:
  //mats:breaks KEY REASON

The exit code is 1 if any finding is not acknowledged.
`,
	setup: func(flags *flag.FlagSet) action {
		ref := flags.String("against", "", "the branch, tag or commit to compare with, as a git `ref`")
		format := flags.String("format", "text", "the `name` of the output format: text, json or github")
		return func(ctx context.Context, config gen.Config) error { return compare(ctx, config, *ref, *format) }
	},
}

func compare(ctx context.Context, config gen.Config, ref, format string) error {
	write, ok := breakFormats[format]
	if !ok {
		return fmt.Errorf("unknown format %q; use text, json or github", format)
	}
	if ref == "" {
		return errors.New("-against is missing; name what is deployed, as in matsgen breaking -against v1.4.0 ./... or -against origin/main")
	}
	comparison, err := gen.Compare(ctx, config, ref)
	if err := cmp.Or(err, report(comparison.Diagnostics)); err != nil {
		return err
	}
	if err := write(os.Stdout, comparison.Breaks); err != nil {
		return err
	}
	for _, note := range comparison.Notes {
		fmt.Fprintln(os.Stderr, "matsgen: note:", escape(note))
	}
	if len(comparison.Breaks) > 0 {
		return errFindings
	}
	return nil
}
