// Benchmark measures matsgen against its peers, on private broker and
// PostgreSQL servers that it starts from the installed binaries.
//
//	go run . -headline [-chart FILE]    every variant, and the ratios
//	go run . -nats [-default-sync]      the main variants on NATS JetStream
//	go run . -only default,watermill    some of them
//	go run . -sweep [-only NAMES]       look for the peers' best settings
//	go run . -cases [REGEXP]            what the headline leaves out
//	go run . -window 2s -cases keyed    only the cases for endpoints with a key
//
// -only and -sweep go with -nats too. MATSGEN_RABBITMQ_SERVER and
// MATSGEN_NATS_SERVER name another rabbitmq-server and nats-server to run. NATS
// must be 2.10 or later, unless -default-sync is set.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	headline, sweep, cases  bool
	nats, defaultSync       bool
	only, chart, cpuProfile string
	rounds                  int
	window                  time.Duration
}

func main() {
	serveIfChild()
	var o options
	flag.BoolVar(&o.headline, "headline", false, "compare the variants and print the ratios")
	flag.BoolVar(&o.sweep, "sweep", false, "look for the best settings of each peer and baseline")
	flag.BoolVar(&o.cases, "cases", false, "run the cases; a regular expression after all flags selects some")
	flag.BoolVar(&o.nats, "nats", false, "run on NATS JetStream, which flushes every write to disk, in place of RabbitMQ")
	flag.BoolVar(&o.defaultSync, "default-sync", false, "with -nats, leave the server's sync_interval at its default")
	flag.StringVar(&o.only, "only", "", "run only the variants with these comma-separated `names`")
	flag.StringVar(&o.chart, "chart", "", "write an SVG chart of the comparison to `file`")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write each variant's or case's last CPU profile to `prefix`.NAME.pprof")
	flag.IntVar(&o.rounds, "rounds", 3, "how many times to run each variant")
	flag.DurationVar(&o.window, "window", 0, "how long to measure each run (default 4s, or 1.5s in a sweep)")
	flag.Parse()
	if err := run(o, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "benchmark:", err)
		os.Exit(1)
	}
}

func run(o options, args []string) error {
	if o.window == 0 {
		o.window = 4 * time.Second
		if o.sweep {
			o.window = 1500 * time.Millisecond
		}
	}
	task, err := choose(o, args)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := startLab(ctx, o)
	if err != nil {
		return err
	}
	defer l.close()
	if l.about, err = l.describe(ctx); err != nil {
		return err
	}
	fmt.Println(l.about)
	return task(ctx, l)
}

// choose reads the command line, so that a mistake costs no server start.
func choose(o options, args []string) (func(context.Context, *lab) error, error) {
	switch {
	case o.rounds < 1 || o.window < 0:
		return nil, errors.New("-rounds and -window must be positive")
	case o.sweep && o.headline, o.cases && (o.sweep || o.headline || o.only != ""):
		return nil, errors.New("choose one of -headline, -sweep and -cases; -only goes with the first two")
	case o.cases && o.nats:
		return nil, errors.New("the cases run only on RabbitMQ; leave out -nats")
	case o.defaultSync && !o.nats:
		return nil, errors.New("-default-sync goes with -nats")
	case len(args) > 1, len(args) == 1 && !o.cases:
		return nil, fmt.Errorf("unexpected argument %q; flags go first", args[len(args)-1])
	case o.cases:
		chosen, err := matchCases(append(args, "")[0])
		return func(ctx context.Context, l *lab) error { return runCases(ctx, l, chosen) }, err
	case !o.sweep && !o.headline && !o.nats && o.only == "":
		return nil, errors.New("nothing to do; try -headline, or -help")
	}
	chosen, err := o.tuned().variants(o.only)
	if o.sweep {
		return func(ctx context.Context, l *lab) error { return sweep(ctx, l, chosen) }, err
	}
	return func(ctx context.Context, l *lab) error { return compare(ctx, l, chosen) }, err
}
