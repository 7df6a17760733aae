package main

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/matsgen/matsgen/gen"
)

var graphCommand = command{
	name:    "graph",
	args:    "[flags] [packages]",
	summary: "draw who calls whom, or list the endpoints that nobody calls",
	help: `
Graph prints the packages' endpoints, topics and subscriptions, and the messages
between them: those that directives declare, and those that code sends through
generated clients. It sees only callers in the given packages, and no tests.
An endpoint that nobody calls is drawn dashed, and one with a key shows it.

  matsgen graph ./... > flows.mmd
  matsgen graph -format dot ./... | dot -Tsvg > flows.svg`,
	setup: func(flags *flag.FlagSet) action {
		format := gen.Mermaid
		flags.Func("format", "the `language` to draw in: mermaid (the default) or dot", func(name string) error {
			switch name {
			case "mermaid":
				format = gen.Mermaid
			case "dot":
				format = gen.DOT
			default:
				return errors.New("use mermaid or dot")
			}
			return nil
		})
		onlyUncalled := flags.Bool("uncalled", false, "draw nothing, but report the endpoints that nobody calls as findings")

		return func(ctx context.Context, config gen.Config) error {
			result, err := analyze(ctx, config)
			if err != nil {
				return err
			}
			if *onlyUncalled {
				uncalled, err := result.Uncalled(ctx)
				if err != nil {
					return err
				}
				return report(uncalled)
			}
			drawing, err := result.Graph(ctx, format)
			if err == nil {
				_, err = fmt.Print(drawing)
			}
			return err
		}
	},
}
