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

	"github.com/matsgen/matsgen/internal/chaos/workload"
)

type options struct {
	broker        broker
	duration      time.Duration
	seed          uint64
	faults        []kind
	operations    []operation
	gap           time.Duration
	window        int
	stall         time.Duration
	pgbouncer     bool
	shared        bool
	steady        bool
	atLeastOnce   bool
	falseFailures bool
}

func main() {
	serveIfReplica()

	o := options{operations: usualOperations}
	broker := flag.String("broker", "rabbitmq", "rabbitmq or nats")
	flag.DurationVar(&o.duration, "duration", 20*time.Second, "how long the load lasts; longer if some kind of fault or operation has not had its turn")
	flag.DurationVar(&o.stall, "stall", 5*time.Second, "how long a call of the probe may take while no fault is on")
	flag.DurationVar(&o.gap, "gap", usualGap, "the time between two operations")
	flag.IntVar(&o.window, "window", workload.Window, "about how many flows are under way at once")
	flag.BoolVar(&o.pgbouncer, "pgbouncer", false, "put PgBouncer, in transaction mode, between the services and their databases")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "seed of the fault schedule; random unless given")
	cluster := flag.Bool("cluster", false, "give the broker three members, and aim its faults at the leaders")
	flag.BoolVar(&o.shared, "shared", false, "have the bank and the clearing service share their nodes and their database, so that their hops skip the broker")
	flag.BoolVar(&o.steady, "steady", false, "have no faults, operations or slow backlog, and fail if memory, goroutines or outboxes grow")
	flag.BoolVar(&o.atLeastOnce, "at-least-once", false, "sabotage: host every stage with mats.AtLeastOnce")
	faults := flag.String("faults", "", "only these kinds, between commas; a wrong name lists them (purge is sabotage, and off by default)")
	flag.Parse()
	if flag.NArg() > 0 || o.duration <= 0 || o.stall <= 0 || o.gap <= 0 || o.window <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := o.choose(*broker, *cluster, *faults); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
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

// choose sets the broker and the faults, since it depends on the broker which there are.
func (o *options) choose(broker string, cluster bool, faults string) (err error) {
	members := 1
	if cluster {
		members = 3
	}
	if o.broker, err = newBroker(broker, members); err != nil {
		return err
	}
	o.faults = usualKinds(o.broker)
	if faults != "" {
		o.faults, err = kindsNamed(o.broker, strings.Split(faults, ",")...)
	}
	return err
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
