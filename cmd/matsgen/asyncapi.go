package main

import (
	"context"
	"flag"
	"os"

	"github.com/matsgen/matsgen/gen"
)

var asyncapiCommand = command{
	name:    "asyncapi",
	args:    "[flags] [packages]",
	summary: "print the contracts as an AsyncAPI 3 document",
	help: `
Asyncapi prints one JSON document with the endpoints and topics that the
packages declare or implement. It tells a client in any language how to call,
publish and subscribe with plain JSON. It has a JSON Schema for each message, with
the doc comments of types and fields.

  matsgen asyncapi -title Shop -version 1.4.0 ./... > asyncapi.json
`,
	setup: func(flags *flag.FlagSet) action {
		var info gen.AsyncAPIInfo
		flags.StringVar(&info.Title, "title", "", "the document's title, as `text` (default: the names of the services)")
		flags.StringVar(&info.Version, "version", "0.0.0", "the version of your API, as `text`")
		flags.StringVar(&info.Prefix, "prefix", "mats.", "the `text` that begins the names of exchanges, as in mats.Config")
		return func(ctx context.Context, config gen.Config) error { return printAsyncAPI(ctx, config, info) }
	},
}

func printAsyncAPI(ctx context.Context, config gen.Config, info gen.AsyncAPIInfo) error {
	result, err := analyze(ctx, config)
	if err != nil {
		return err
	}
	document, err := result.AsyncAPI(ctx, info)
	if err == nil {
		_, err = os.Stdout.Write(document)
	}
	return err
}
