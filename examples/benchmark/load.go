package main

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

// A driver keeps flows going and counts their progress.
type driver struct {
	order flows.Order // the body of each flow, but for its id
	steps int         // stage executions in a flow

	started atomic.Int64 // also the last id
	ran     atomic.Int64
	waiting sync.Map // a flow's id to the channel that its last stage closes
}

// A flow runs one flow to its end.
type flow func(context.Context, flows.Order) error

// enter is the first thing that every stage of every variant calls. It is the
// one point that they all have, so a flow ends when its last stage begins.
func (d *driver) enter(id int64, step int) {
	d.ran.Add(1)
	if step == d.steps-1 {
		if done, ok := d.waiting.LoadAndDelete(id); ok {
			close(done.(chan struct{}))
		}
	}
}

// awaited makes a flow of start, by waiting for the last stage.
func (d *driver) awaited(start starter) flow {
	return func(ctx context.Context, o flows.Order) error {
		done := make(chan struct{})
		d.waiting.Store(o.ID, done)
		if err := start(ctx, o); err != nil {
			return err
		}
		return receive(ctx, done)
	}
}

func receive(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (d *driver) nextOrder() flows.Order {
	o := d.order
	o.ID = d.started.Add(1)
	return o
}

// A sample is what one measuring window showed.
type sample struct {
	Flows, Steps float64       // a second
	P50          time.Duration // of a flow
	CPU          cpuTimes      // for each flow
}

const minStages = 12

// measure keeps n flows in flight through a warm-up and a window, and then lets
// them finish.
func (d *driver) measure(ctx context.Context, run flow, n int, window time.Duration) (sample, error) {
	// The first flow pays for declarations, which may outlast the warm-up.
	if d.started.Load() == 0 {
		if err := run(ctx, d.nextOrder()); err != nil {
			return sample{}, err
		}
	}
	startedBefore, ranBefore := d.started.Load(), d.ran.Load()
	warmUp := min(window/2, time.Second)
	opens := time.Now().Add(warmUp)
	var over atomic.Bool
	latencies := make([][]time.Duration, n)
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error {
			for !over.Load() || latencies[i] == nil {
				began := time.Now()
				if err := run(ctx, d.nextOrder()); err != nil {
					return err
				}
				if now := time.Now(); now.After(opens) {
					latencies[i] = append(latencies[i], now.Sub(began))
				}
			}
			return nil
		})
	}
	sleep(ctx, warmUp)
	cpu, ran, began := readCPU(), d.ran.Load(), time.Now()
	sleep(ctx, window)
	// Slow stages need a longer window to give any rate. Wait reports a failure.
	_ = poll(ctx, func() (bool, error) { return d.ran.Load()-ran >= minStages, nil })
	ran, elapsed := d.ran.Load()-ran, time.Since(began).Seconds()
	cpu = readCPU().minus(cpu)
	over.Store(true)
	if err := group.Wait(); err != nil {
		return sample{}, err
	}

	// Flows finish in waves, which a short window would catch or miss, but stages
	// run evenly. So count stages, and divide by how many a flow really took,
	// which gives no credit for one that ran twice.
	perFlow := float64(d.ran.Load()-ranBefore) / float64(d.started.Load()-startedBefore)
	count := float64(ran) / perFlow
	return sample{
		Flows: count / elapsed,
		Steps: float64(ran) / elapsed,
		P50:   median(slices.Concat(latencies...)),
		CPU:   cpu.per(count),
	}, nil
}

func median[T ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// poll waits until done says so or fails.
func poll(ctx context.Context, done func() (bool, error)) error {
	for ctx.Err() == nil {
		if ok, err := done(); ok || err != nil {
			return err
		}
		sleep(ctx, 20*time.Millisecond)
	}
	return context.Cause(ctx)
}
