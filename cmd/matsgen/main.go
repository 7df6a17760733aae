// Matsgen generates typed hosts, flows and clients from //mats: directives.
//
// Usage:
//
//	go tool matsgen [command] [flags] [packages]
//
// Without a command, it writes one mats_gen.go into each package that has
// directives; "matsgen -h" lists the commands. The exit code is 0 on success,
// 1 if there are findings and 2 if it could not run.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
)

const (
	exitOK       = 0
	exitFindings = 1
	exitTrouble  = 2
)

// commands are chosen by the first argument. Any other runs generateCommand.
var commands = []command{checkCommand, breakingCommand, graphCommand, asyncapiCommand, typescriptCommand, initCommand, stubsCommand}

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300) // a run is short, and keeps most of what it allocates
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	os.Exit(exitCode(err))
}

func run(ctx context.Context, args []string) error {
	for _, c := range commands {
		if len(args) > 0 && args[0] == c.name {
			return c.run(ctx, args[1:])
		}
	}
	if len(args) > 0 && args[0] == "help" {
		return run(ctx, append(args[1:], "-h"))
	}
	err := generateCommand().run(ctx, args)
	if err == nil || errors.Is(err, errFindings) || len(args) == 0 {
		return err
	}
	for _, c := range commands {
		if slices.Contains(args, c.name) {
			return fmt.Errorf("%w; a command comes first, as in matsgen %s %s", err, c.name, c.args)
		}
	}
	if !strings.ContainsAny(args[0], `-./\`) {
		return fmt.Errorf("%w; if %s was meant as a command, see matsgen -h", err, args[0])
	}
	return err
}

func exitCode(err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errFindings):
		return exitFindings
	default:
		fmt.Fprintln(os.Stderr, "matsgen:", escape(strings.TrimSpace(err.Error())))
		return exitTrouble
	}
}
