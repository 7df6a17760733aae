package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/asyncapi"
	"github.com/matsgen/matsgen/gen/model"
)

var asyncapiCommand = command{
	name:    "asyncapi",
	args:    "[flags] [packages]",
	summary: "print the contracts as an AsyncAPI 3 document",
	help: `
Asyncapi prints one JSON document with the endpoints and topics that the
packages declare or implement, and the endpoints that their stages call. It has
a JSON Schema for each message, with the doc comments of types and fields.

  matsgen asyncapi -title Shop -version 1.4.0 ./... > asyncapi.json
`,
	setup: func(flags *flag.FlagSet) action {
		var info asyncapi.Info
		flags.StringVar(&info.Title, "title", "", "the document's title, as `text` (default: the names of the services)")
		flags.StringVar(&info.Version, "version", "0.0.0", "the version of your API, as `text`")
		flags.StringVar(&info.Prefix, "prefix", "mats.", "the `text` that begins the names of queues, as in mats.Config")
		return func(ctx context.Context, config gen.Config) error { return printAsyncAPI(ctx, config, info) }
	},
}

func printAsyncAPI(ctx context.Context, config gen.Config, info asyncapi.Info) error {
	result, err := analyze(ctx, config)
	if err != nil {
		return err
	}
	if len(result.Packages) == 0 {
		return errors.New("the packages have no directives; name others, as in matsgen asyncapi ./... for all of them")
	}
	if err := result.ShapeForeign(ctx); err != nil {
		return err
	}
	info.Title = cmp.Or(info.Title, serviceNames(result.Packages))
	document, err := asyncapi.Document(info, result.Packages)
	if err == nil {
		_, err = os.Stdout.Write(document)
	}
	return err
}

func serviceNames(pkgs []*model.Package) string {
	var names []string
	for _, pkg := range pkgs {
		for _, service := range pkg.Services() {
			names = append(names, service.Name)
		}
		for _, flow := range pkg.Flows {
			names = append(names, flow.Endpoint.Service)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
