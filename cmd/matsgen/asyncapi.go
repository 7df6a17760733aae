package main

import (
	"context"
	"errors"
	"flag"

	"github.com/matsgen/matsgen/gen"
)

var asyncapiCommand = command{
	name:    "asyncapi",
	args:    "[flags] [packages]",
	summary: "print the contracts as an AsyncAPI 3 document",
	setup: func(*flag.FlagSet) action {
		return func(context.Context, gen.Config) error { return errors.ErrUnsupported }
	},
}
