// Chaos runs services under load while it kills them, their broker and their
// database, and breaks the network between them. Then it checks that every flow
// took effect exactly once. All servers are private, on loopback ports.
//
//	go run ./internal/chaos -duration 20s
//
// Its last line is the verdict:
//
//	flows=N faults=N lost=0 duplicated=0 forked=0 dead=0
//
// If anything is wrong it exits with 1, and keeps the services' logs.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type options struct {
	duration    time.Duration
	seed        uint64
	faults      []kind
	cluster     bool
	steady      bool
	atLeastOnce bool
}

func main() {
	serveIfReplica()

	o := options{faults: usualKinds()}
	flag.DurationVar(&o.duration, "duration", 20*time.Second, "how long the load lasts; longer if some kind of fault has not had its turn")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "seed of the fault schedule; random unless given")
	flag.BoolVar(&o.cluster, "cluster", false, "run three RabbitMQ nodes, and have kill-broker kill the one that leads the stage queues")
	flag.BoolVar(&o.steady, "steady", false, "inject no faults, and fail if memory, goroutines or outboxes grow")
	flag.BoolVar(&o.atLeastOnce, "at-least-once", false, "sabotage: host every stage with mats.AtLeastOnce")
	flag.Func("faults", "only these kinds, between commas: "+kindNames()+" (purge is sabotage, and off by default)", func(list string) (err error) {
		o.faults, err = kindsNamed(strings.Split(list, ",")...)
		return err
	})
	flag.Parse()
	if flag.NArg() > 0 || o.duration <= 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	passed := runAndReport(ctx, o)
	stop()
	if !passed {
		os.Exit(1)
	}
}

func runAndReport(ctx context.Context, o options) (passed bool) {
	logs, err := os.MkdirTemp("", "matsgen-chaos-")
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		return false
	}
	fmt.Printf("seed %d; logs in %s, kept if the run fails\n", o.seed, logs)
	r, err := run(ctx, o, logs, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		return false
	}
	fmt.Print(r)
	if r.passed() {
		_ = os.RemoveAll(logs)
	}
	return r.passed()
}
