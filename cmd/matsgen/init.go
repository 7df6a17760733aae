package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/templates"
)

var initCommand = command{
	name:    "init",
	args:    "[flags] [directory]",
	summary: "scaffold a service that has a test and is ready to deploy",
	help: `
Init writes a small service, with its contract, generated code and test, and adds
what it imports to go.mod. The directory is "." by default. It must be in a
module, and have no Go files yet.

The service takes its settings from the environment, runs on RabbitMQ or NATS,
serves /ready and /metrics, and lets its running stages finish on SIGTERM.

  matsgen init -store pgx cmd/greeter
`,
	setup: func(flags *flag.FlagSet) action {
		service := flags.String("service", "", "the `name` that begins its ids (default: that of the directory)")
		store := flags.String("store", string(templates.SQLite), "its `database`: sqlite or postgres, both with sqlx, or pgx for PostgreSQL with pgx")
		return func(ctx context.Context, config gen.Config) error {
			return scaffold(ctx, config, *service, templates.Store(*store))
		}
	},
}

func scaffold(ctx context.Context, config gen.Config, name string, store templates.Store) error {
	if len(config.Patterns) > 1 {
		return errors.New("init takes one directory; see matsgen init -h")
	}
	service, err := gen.Scaffold(filepath.Join(config.Patterns...), name, store)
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
	var testSettings, runSettings string
	if store != templates.SQLite {
		const url = "postgres://localhost/postgres"
		testSettings, runSettings = "TEST_DATABASE_URL="+url+" ", "MATS_AMQP=amqp://localhost DATABASE_URL="+url+" "
	}
	fmt.Printf("\nNext:\n  go mod tidy\n  %[2]sgo test %[1]s\n  %[3]sgo run %[1]s\n", escape(pkg), testSettings, runSettings)
	return nil
}
