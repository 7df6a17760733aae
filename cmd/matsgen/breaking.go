package main

import (
	"context"
	"errors"
	"flag"

	"github.com/matsgen/matsgen/gen"
)

var breakingCommand = command{
	name:    "breaking",
	args:    "-against GITREF [flags] [packages]",
	summary: "report changes that would break messages in flight",
	setup: func(*flag.FlagSet) action {
		return func(context.Context, gen.Config) error { return errors.ErrUnsupported }
	},
}
