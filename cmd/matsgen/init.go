package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/matsgen/matsgen/gen"
)

var initCommand = command{
	name:    "init",
	args:    "[flags] [directory]",
	summary: "scaffold a service that runs and has a test",
	help: `
Init writes a small service, with its contract, generated code and test, and adds
what it imports to go.mod. The directory is "." by default. It must be in a
module, and have no Go files yet.`,
	setup: func(flags *flag.FlagSet) action {
		service := flags.String("service", "", "the `name` that begins its ids (default: that of the directory)")
		return func(ctx context.Context, config gen.Config) error { return scaffold(ctx, config, *service) }
	},
}

func scaffold(ctx context.Context, config gen.Config, name string) error {
	if len(config.Patterns) > 1 {
		return errors.New("init takes one directory; see matsgen init -h")
	}
	service, err := gen.Scaffold(filepath.Join(config.Patterns...), name)
	if err != nil {
		return err
	}
	printPaths(service.Files)
	if err := service.AddImports(ctx, os.Stderr); err != nil {
		return err
	}
	service.Config.Tags = config.Tags
	if err := generate(ctx, service.Config); err != nil {
		return err
	}
	pkg := service.Dir
	if filepath.IsLocal(pkg) && pkg != "." {
		pkg = "./" + pkg
	}
	fmt.Printf("\nNext:\n  go mod tidy\n  go test %s\n  go run %[1]s\n", escape(pkg))
	return nil
}
