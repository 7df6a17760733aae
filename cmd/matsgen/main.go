// Matsgen generates typed hosts, flows and clients from //mats: directives.
//
// Usage:
//
//	go tool matsgen [-tags list] [packages]
//
// It writes one mats_gen.go into each package that has directives. The exit
// code is 0 on success, 1 if the source has mistakes and 2 if it could not run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/output"
)

const (
	exitOK       = 0
	exitFindings = 1
	exitTrouble  = 2
)

const usage = `usage: matsgen [-tags list] [packages]

Matsgen reads //mats: directives and writes mats_gen.go into each package that
has some. It removes that file from a package that no longer has any.
Packages are patterns as for go build, such as ./...; the default is ".".

Flags:
  -tags list   comma-separated build tags, added to those in GOFLAGS

Directives, in the doc comment of a type:
  //mats:request ID [as=Name]     declares an endpoint; an ID is Service.name
  //mats:reply ID                 its reply; without one it is a terminator
  //mats:state ID                 the state of an endpoint with several stages
  //mats:state ID receives OTHER  a terminator for the replies of OTHER
  //mats:stage X calls ID         after a state: f.X calls ID, OnX gets the reply
  //mats:stage X takes T          after a state: f.X passes a T on to OnX
  //mats:import PATH              also look for ids in that package

Exit codes:
  0  the generated files are up to date
  1  the source has mistakes; all are listed, and no file was touched
  2  matsgen could not run
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	code := run(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string) int {
	config, err := parseFlags(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return exitOK
	} else if err != nil {
		return trouble(fmt.Errorf("%w; see matsgen -h", err))
	}

	result, err := gen.Generate(ctx, config)
	if err != nil {
		return trouble(err)
	}
	if len(result.Diagnostics) > 0 {
		for _, d := range result.Diagnostics {
			fmt.Fprintln(os.Stderr, d)
		}
		return exitFindings
	}
	if err := output.Write(result.Files); err != nil {
		return trouble(err)
	}
	return exitOK
}

func parseFlags(args []string) (gen.Config, error) {
	flags := flag.NewFlagSet("matsgen", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	tags := flags.String("tags", "", "")
	if err := flags.Parse(args); err != nil {
		return gen.Config{}, err
	}
	for _, pattern := range flags.Args() {
		if strings.HasPrefix(pattern, "-") {
			return gen.Config{}, fmt.Errorf("flag %s must come before the packages", pattern)
		}
	}
	return gen.Config{Patterns: flags.Args(), Tags: strings.Fields(strings.ReplaceAll(*tags, ",", " "))}, nil
}

func trouble(err error) int {
	fmt.Fprintln(os.Stderr, "matsgen:", strings.TrimSpace(err.Error()))
	return exitTrouble
}
