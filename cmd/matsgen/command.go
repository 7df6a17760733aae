package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/matsgen/matsgen/gen"
)

// A command is one thing that matsgen does.
type command struct {
	name    string
	args    string // what follows the name in the usage line
	summary string // its line in the list of commands
	help    string // what -h prints between the usage line and the flags

	// setup declares the command's own flags, and returns what to do once they
	// are parsed. Every command has -tags and takes package patterns.
	setup func(*flag.FlagSet) action
}

// An action returns errFindings for exit code 1, and any other error for 2.
type action func(context.Context, gen.Config) error

func (c command) run(ctx context.Context, args []string) error {
	flags := c.flagSet()
	act := c.setup(flags)
	config, err := parse(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Printf("usage: %s %s\n\n%s\n\nFlags:\n", flags.Name(), c.args, strings.TrimSpace(c.help))
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return nil
	} else if err != nil {
		return err
	}
	return act(ctx, config)
}

func (c command) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet(strings.TrimSpace("matsgen "+c.name), flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

// parse sets a command's own flags, and returns what the other arguments say.
func parse(flags *flag.FlagSet, args []string) (gen.Config, error) {
	tags := flags.String("tags", "", "comma-separated `list` of build tags, added to those in GOFLAGS")
	if err := flags.Parse(args); err != nil {
		return gen.Config{}, fmt.Errorf("%w; see %s -h", err, flags.Name())
	}
	for _, arg := range flags.Args() {
		if strings.HasPrefix(arg, "-") {
			return gen.Config{}, fmt.Errorf("flag %s must come before the other arguments; see %s -h", arg, flags.Name())
		}
	}
	return gen.Config{Patterns: flags.Args(), Tags: strings.Fields(strings.ReplaceAll(*tags, ",", " "))}, nil
}

// analyze reads the packages. If their source has mistakes, it prints them and
// returns errFindings.
func analyze(ctx context.Context, config gen.Config) (*gen.Result, error) {
	result, err := gen.Generate(ctx, config)
	if err != nil {
		return nil, err
	}
	for i, d := range result.Diagnostics {
		if d.Pos.Filename != "" && !filepath.IsAbs(d.Pos.Filename) {
			result.Diagnostics[i].Pos.Filename = filepath.Join(config.Dir, d.Pos.Filename)
		}
	}
	return result, report(result.Diagnostics)
}

// analyzeAndWarn is analyze for the commands that are run after each edit.
// Its result has the TypeScript that the packages ask for too.
func analyzeAndWarn(ctx context.Context, config gen.Config) (*gen.Result, error) {
	result, err := analyze(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := includeTypeScript(ctx, result); err != nil {
		return nil, err
	}
	warnings, err := result.Warnings(ctx)
	for _, w := range warnings {
		fmt.Fprintln(os.Stderr, escape(w.Pos.String()+": warning: "+w.Message))
	}
	return result, err
}
