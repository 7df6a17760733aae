package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/runtime/admin"
)

// An operation is something that operators do to a healthy system. It is no
// fault, so the probe must answer throughout.
type operation struct {
	name string
	do   func(*world, context.Context, *rand.Rand) error
}

var (
	usualOperations = []operation{{"pause", (*world).pause}, {"deploy", (*world).deploy}, {"resize", (*world).resize}}
	// pauseProbe is sabotage.
	pauseProbe = operation{"pause-probe", (*world).pauseProbe}
)

const (
	slowEndpoint  = "Clearing.review"
	probeEndpoint = "Clearing.probe"
	usualGap      = time.Second
	pauseTime     = time.Second
)

// An operator does the operations in turn, whether or not a fault is on.
type operator struct {
	operations []operation
	gap        time.Duration

	mu      sync.Mutex
	done    map[string]int
	watched map[string]bool // from beginning to end, at least once
}

// run goes on until stop ends, and then finishes the operation that it has begun.
func (o *operator) run(ctx, stop context.Context, w *world, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 1))
	for turn := 0; len(o.operations) > 0 && sleep(stop, o.gap) == nil; turn++ {
		next := o.operations[turn%len(o.operations)]
		_, before := w.probe.state()
		if err := next.do(w, ctx, random); err != nil {
			return fmt.Errorf("%s: %w", next.name, err)
		}
		_, after := w.probe.state()
		o.mu.Lock()
		o.done[next.name]++
		if !before.IsZero() && before.Equal(after) {
			o.watched[next.name] = true
		}
		o.mu.Unlock()
	}
	return nil
}

// progress counts the operations by name, and says whether the probe has been watched through each.
func (o *operator) progress() (done map[string]int, allWatched bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.done), len(o.watched) == len(o.operations)
}

// deploy replaces the processes of each service one after another.
func (w *world) deploy(ctx context.Context, _ *rand.Rand) error {
	w.logf("deploy")
	var services errgroup.Group
	for service := range workload.Services {
		services.Go(func() error {
			for _, r := range w.replicas {
				if r.config.Service != service {
					continue
				}
				if err := r.replace(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return services.Wait()
}

// someEndpoint favours the slow one, which has the longest backlog.
func someEndpoint(random *rand.Rand) string {
	others := []string{"Bank.transfer", "Bank.split", "Bank.ordered", "Clearing.clear", "Teller.done"}
	if random.IntN(2) == 0 {
		return others[random.IntN(len(others))]
	}
	return slowEndpoint
}

func (w *world) pause(ctx context.Context, random *rand.Rand) error {
	return w.whilePaused(ctx, someEndpoint(random), func() error { return sleep(ctx, pauseTime) })
}

func (w *world) pauseProbe(ctx context.Context, _ *rand.Rand) error {
	return w.whilePaused(ctx, probeEndpoint, func() error {
		return await(ctx, "a stall", waitLimit, func(context.Context) error {
			if result, _ := w.probe.state(); result.stalls == 0 {
				return errNotYet
			}
			return nil
		})
	})
}

func (w *world) whilePaused(ctx context.Context, endpoint string, wait func() error) error {
	w.logf("pause %s", endpoint)
	if err := command(ctx, endpoint, w.admin.Pause); err != nil {
		return err
	}
	if err := wait(); err != nil {
		return err
	}
	return command(ctx, endpoint, w.admin.Resume)
}

func (w *world) resize(ctx context.Context, random *rand.Rand) error {
	endpoint, workers := someEndpoint(random), 1<<random.IntN(5)
	w.logf("resize %s to %d", endpoint, workers)
	return command(ctx, endpoint, func(ctx context.Context, target string, to admin.Audience) (admin.Report, error) {
		return w.admin.SetConcurrency(ctx, target, workers, to)
	})
}

// command is repeated until all of an endpoint's replicas have obeyed at once,
// since a fault may keep it from some.
func command(ctx context.Context, endpoint string, send func(context.Context, string, admin.Audience) (admin.Report, error)) error {
	return await(ctx, "the replicas of "+endpoint+" to obey", waitLimit, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		report, err := send(ctx, endpoint, admin.Audience{Expect: len(batches), By: "chaos"})
		if err == nil && !report.OK() {
			err = fmt.Errorf("they answered %+v", report)
		}
		return err
	})
}
