package main

// The cases here time the features of the flow model.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	"github.com/matsgen/matsgen/runtime/mats"
)

// timeEach returns how long each of n runs took.
func timeEach(n int, run func() error) ([]time.Duration, error) {
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		if err := run(); err != nil {
			return nil, err
		}
		times[i] = time.Since(began)
	}
	return times, nil
}

// featuresCase times a lone flow that uses each feature, small and large.
var featuresCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	if _, err := p.serve(ctx, flows.HostTrials); err != nil {
		return "", err
	}
	try := flows.NewFeatureClient(p.client).Try
	text := "median ms of a lone flow, by size"
	for _, trial := range []struct {
		feature string
		sizes   []int
	}{
		{"call", []int{1, 100}}, {"timeout", []int{1, 100}}, {"undo", []int{1, 100}}, {"topic+await", []int{1, 100}},
		{"timer", []int{1, 100}}, {"goto", []int{1, 100}}, {"direct", []int{1, 1000}}, {"attach KB", []int{1, 4096}},
		{"gather", []int{1, 1000, 10_000}},
	} {
		text += fmt.Sprintf("\n    %-12s", trial.feature)
		for _, n := range trial.sizes {
			runs := 3
			if n == 1 {
				runs = 51
			}
			times, err := timeEach(runs, func() error {
				_, err := try.Call(ctx, flows.Trial{Feature: trial.feature, N: n})
				if failure, ok := errors.AsType[*mats.Failure](err); ok && failure.Code == flows.CodeUndone {
					return nil
				}
				return err
			})
			if err != nil {
				return "", err
			}
			text += fmt.Sprintf("  %d: %.1f", n, millis(median(times)))
		}
	}
	return text, nil
})

// interactiveCase calls for as long as the same stage works off a backlog.
func interactiveCase(backlog int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		var left atomic.Int64
		left.Store(int64(backlog))
		insert := p.work
		p.work = func(ctx context.Context, s *mats.Stage, step int, o flows.Order) error {
			if !s.Info().Interactive {
				left.Add(-1)
			}
			return insert(ctx, s, step, o)
		}
		if err := p.sendMany(ctx, backlog, p.Echo); err != nil {
			return "", err
		}
		if _, err := p.serve(ctx, p.hostEcho); err != nil {
			return "", err
		}
		began := time.Now()
		var times []time.Duration
		for left.Load() > 0 {
			one, err := timeEach(1, func() error {
				_, err := p.Echo.Call(ctx, p.nextOrder(), mats.Interactive())
				return err
			})
			if err != nil {
				return "", err
			}
			times = append(times, one...)
		}
		drain := time.Since(began)
		slices.Sort(times)
		p99 := times[len(times)*99/100]
		return fmt.Sprintf("p99 of %d calls is %.1f ms, %.2f%% of the %.1f s that %d others took to drain",
			len(times), millis(p99), 100*p99.Seconds()/drain.Seconds(), drain.Seconds(), backlog), p.check(ctx)
	})
}
