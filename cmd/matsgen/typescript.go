package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"

	"github.com/matsgen/matsgen/gen"
)

var typescriptCommand = command{
	name:    "typescript",
	args:    "-o DIR [flags] [packages]",
	summary: "write types and clients for browsers and Node.js",
	help: `
Typescript writes the types of the packages' requests, replies and events, a client
for each service, and the code that connects to runtime/socket. Import them from
DIR/index.js. It never replaces or removes a file that it did not write.

If one of the packages has a line such as this, then matsgen without a command
keeps DIR up to date, and matsgen check fails when it is stale:

  //go:generate go tool matsgen typescript -o web/src/mats ./...
`,
	setup: func(flags *flag.FlagSet) action {
		options := newTypeScriptOptions(flags)
		return func(ctx context.Context, config gen.Config) error {
			result, err := options.generate(ctx, config)
			switch {
			case err != nil:
				return err
			case *options.check:
				return printChanges(result, "matsgen typescript")
			}
			return result.Write()
		}
	},
}

type typeScriptOptions struct {
	dir   *string
	check *bool
}

func newTypeScriptOptions(flags *flag.FlagSet) typeScriptOptions {
	return typeScriptOptions{
		dir:   flags.String("o", "", "the `directory` to write to (required)"),
		check: flags.Bool("check", false, "write nothing, but print a diff and exit with 1 if the directory is not up to date"),
	}
}

func (o typeScriptOptions) generate(ctx context.Context, config gen.Config) (*gen.Result, error) {
	if *o.dir == "" {
		return nil, errors.New("name a directory for the output, as in matsgen typescript -o web/src/mats ./api")
	}
	result, err := analyze(ctx, config)
	if err != nil {
		return nil, err
	}
	return result.TypeScript(*o.dir)
}

// includeTypeScript adds to result the files that its packages' //go:generate lines write.
func includeTypeScript(ctx context.Context, result *gen.Result) error {
	lines, err := result.GenerateLines(typescriptCommand.name)
	if err != nil {
		return err
	}
	for _, line := range lines {
		if err := includeLine(ctx, result, line); err != nil {
			return fmt.Errorf("%s: %w", line.Pos, err)
		}
	}
	return nil
}

func includeLine(ctx context.Context, result *gen.Result, line gen.GenerateLine) error {
	flags := typescriptCommand.flagSet()
	options := newTypeScriptOptions(flags)
	config, err := parse(flags, line.Args)
	if err != nil {
		return err
	}
	config.Dir = filepath.Dir(line.Pos.Filename)
	files, err := options.generate(ctx, config)
	if err != nil {
		return err
	}
	return result.Include(files)
}
