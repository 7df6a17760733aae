package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/display"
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

func scaffold(ctx context.Context, config gen.Config, service string) error {
	if len(config.Patterns) > 1 {
		return errors.New("init takes one directory; see matsgen init -h")
	}
	dir, err := filepath.Abs(filepath.Join(config.Patterns...))
	if err != nil {
		return err
	}
	files, err := gen.Scaffold(dir, service)
	if err != nil {
		return err
	}
	if err := create(files); err != nil {
		return err
	}
	config.Dir, config.Patterns = dir, nil
	for _, file := range files {
		config.Patterns = append(config.Patterns, filepath.Dir(file.Path))
	}
	// The go command lists no package until go.mod has all that it imports.
	require := exec.CommandContext(ctx, "go", append([]string{"get", "-t"}, config.Patterns...)...)
	require.Dir, require.Stderr = dir, os.Stderr
	if err := require.Run(); err != nil {
		return fmt.Errorf("adding the service's imports to go.mod: %w; add them, and then run matsgen ./... to finish", err)
	}
	if err := generate(ctx, config); err != nil {
		return err
	}
	pkg := display.Relative(".", dir)
	if filepath.IsLocal(pkg) && pkg != "." {
		pkg = "./" + pkg
	}
	fmt.Printf("\nNext:\n  go mod tidy\n  go test %s\n  go run %[1]s\n", display.Printable(pkg))
	return nil
}
