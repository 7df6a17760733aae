package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/breaking"
	"github.com/matsgen/matsgen/gen/display"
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
and a constant, tag or marshaler that gives values another meaning. It changes
no files.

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

var reportFormats = map[string]func(*breaking.Report, io.Writer) error{
	"text":   (*breaking.Report).WriteText,
	"json":   (*breaking.Report).WriteJSON,
	"github": (*breaking.Report).WriteGitHub,
}

func compare(ctx context.Context, config gen.Config, ref, format string) error {
	write, ok := reportFormats[format]
	if !ok {
		return fmt.Errorf("unknown format %q; use text, json or github", format)
	}
	if ref == "" {
		return errors.New("-against is missing; name what is deployed, as in matsgen breaking -against v1.4.0 ./... or -against origin/main")
	}
	var baseline *breaking.Baseline
	var opening errgroup.Group
	opening.Go(func() (err error) {
		baseline, err = breaking.Open(ctx, config.Dir, ref)
		return err
	})
	result, err := analyze(ctx, config)
	if err := cmp.Or(opening.Wait(), err); err != nil {
		return err
	}
	breaks, err := baseline.Compare(ctx, config.Patterns, result)
	if err != nil {
		return err
	}
	if err := write(breaks, os.Stdout); err != nil {
		return err
	}
	for _, note := range breaks.Notes {
		fmt.Fprintln(os.Stderr, "matsgen: note:", display.Printable(note))
	}
	if len(breaks.Findings) > 0 {
		return errFindings
	}
	return nil
}
