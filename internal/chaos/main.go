// Chaos runs services under load while it kills them, their broker and their
// database, and breaks the network between them. Meanwhile it deploys, pauses and
// resizes them. It checks that every flow took effect exactly once, that no
// healthy message used an attempt, and that a probe kept answering while no
// fault was on. All servers are private, on loopback ports.
//
//	go run ./internal/chaos -duration 20s
//
// Its last two lines are the verdict, on the flows with a key and on the others:
//
//	keyed=N overlapped=0 reordered=0 uncancelled=0 misundone=0 misresumed=0 misanswered=0
//	flows=N faults=N lost=0 duplicated=0 forked=0 dead=0 charged=0 stalled=0 operations=N watched=Ns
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
	duration      time.Duration
	seed          uint64
	faults        []kind
	operations    []operation
	stall         time.Duration
	pgbouncer     bool
	cluster       bool
	shared        bool
	steady        bool
	atLeastOnce   bool
	falseFailures bool
}

func main() {
	serveIfReplica()

	o := options{faults: usualKinds(), operations: usualOperations}
	flag.DurationVar(&o.duration, "duration", 20*time.Second, "how long the load lasts; longer if some kind of fault or operation has not had its turn")
	flag.DurationVar(&o.stall, "stall", 5*time.Second, "how long a call of the probe may take while no fault is on")
	flag.BoolVar(&o.pgbouncer, "pgbouncer", false, "put PgBouncer, in transaction mode, between the services and their databases")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "seed of the fault schedule; random unless given")
	flag.BoolVar(&o.cluster, "cluster", false, "run three RabbitMQ nodes, and have kill-broker kill the one that leads the stage queues")
	flag.BoolVar(&o.shared, "shared", false, "have the bank and the clearing service share their nodes and their database, so that their hops skip the broker")
	flag.BoolVar(&o.steady, "steady", false, "have no faults, operations or slow backlog, and fail if memory, goroutines or outboxes grow")
	flag.BoolVar(&o.atLeastOnce, "at-least-once", false, "sabotage: host every stage with mats.AtLeastOnce")
	flag.Func("faults", "only these kinds, between commas: "+kindNames()+" (purge is sabotage, and off by default)", func(list string) (err error) {
		o.faults, err = kindsNamed(strings.Split(list, ",")...)
		return err
	})
	flag.Parse()
	if flag.NArg() > 0 || o.duration <= 0 || o.stall <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if o.steady {
		o.operations = nil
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
