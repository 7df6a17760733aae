package main

import (
	"context"
	"flag"

	"github.com/matsgen/matsgen/gen"
)

var stubsCommand = command{
	name:    "stubs",
	args:    "[flags] [packages]",
	summary: "write skeletons for the handlers that are still missing",
	help: `
Stubs generates as plain matsgen does, then writes the missing handlers to new
files and lists those. It never changes a file of yours.

The handlers of a flow become methods of the type that is hosted or has the
others, or of a new one. An endpoint of one stage gets a function if nothing
hosts it, unless its package holds only contracts.`,
	setup: func(*flag.FlagSet) action { return stubs },
}

func stubs(ctx context.Context, config gen.Config) error {
	result, err := analyzeAndWarn(ctx, config)
	if err != nil {
		return err
	}
	created, err := result.WriteWithStubs(ctx)
	printPaths(created)
	return err
}
