package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A fault is one turn in the schedule.
type fault struct {
	kind
	pause  time.Duration // before it
	hold   time.Duration // how long it lasts, if that is ours to choose
	victim int           // the first choice among the replicas
}

const (
	longestPause = 2 * time.Second
	// longHold lets some silent connections outlast the heartbeats and timeouts,
	// so that the runtime must find out for itself.
	longHold = 35 * time.Second
	// A round is a spell of faults, and then one of calm.
	longestRound = 2 * time.Minute
	calmShare    = 0.4
)

// schedule yields every kind once, and then shuffled rounds by weight.
func schedule(seed uint64, kinds []kind, duration time.Duration) iter.Seq[fault] {
	var weighted []kind
	for _, k := range kinds {
		weighted = append(weighted, slices.Repeat([]kind{k}, k.weight)...)
	}
	// A short run hurries, to fit the first round in.
	pause := min(longestPause, duration/50)
	return func(yield func(fault) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		around := func(d time.Duration) time.Duration { return time.Duration((0.25 + 1.5*random.Float64()) * float64(d)) }
		for round := slices.Clone(kinds); len(round) > 0; round = slices.Clone(weighted) {
			random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
			for _, k := range round {
				f := fault{kind: k, pause: around(pause), hold: around(time.Second), victim: random.IntN(1 << 16)}
				if k.lingers && random.IntN(8) == 0 {
					f.hold = longHold
				}
				if !yield(f) {
					return
				}
			}
		}
	}
}

// alternate has spells of faults and of calm take turns, and ends with calm.
// The run lasts until each kind of fault has struck, and the probe has been
// watched through each operation.
func (w *world) alternate(ctx context.Context, o options, operator *operator, counts map[string]int) error {
	next, stop := iter.Pull(schedule(o.seed, o.faults, o.duration))
	defer stop()
	rounds := (o.duration-1)/longestRound + 1
	for round := range rounds {
		end := w.began.Add(o.duration * (round + 1) / rounds)
		calm := time.Duration(calmShare * float64(o.duration/rounds))
		if len(o.faults) > 0 {
			until := end.Add(-calm - recoveryGrace)
			w.injectFaults(ctx, next, counts, func() bool { return len(counts) == len(o.faults) && time.Now().After(until) })
			if err := w.awaitRecovery(ctx); err != nil {
				return err
			}
		}
		w.logf("watching the probe")
		err := w.probe.watch(func() error {
			if err := sleep(ctx, max(calm, time.Until(end))); err != nil {
				return err
			}
			return await(ctx, "each operation to have its turn", 2*waitLimit, func(context.Context) error {
				if _, allWatched := operator.progress(); !allWatched {
					return errNotYet
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// injectFaults follows the schedule until it has done enough, and returns with
// everything mended. Faults of different replicas overlap, with each other and
// with those of servers. One that cannot be injected aborts the run.
func (w *world) injectFaults(ctx context.Context, next func() (fault, bool), counts map[string]int, enough func() bool) {
	holding, mend := context.WithCancel(ctx)
	var lasting sync.WaitGroup
	defer lasting.Wait()
	defer mend()
	for f, ok := next(); ok && sleep(ctx, f.pause) == nil && !enough(); f, ok = next() {
		if err := w.inject(ctx, holding, f, &lasting); err != nil {
			w.abort(fmt.Errorf("%s: %w", f.name, err))
			return
		}
		counts[f.name]++
	}
}

// inject returns once the fault has struck. It may last until holding ends.
func (w *world) inject(ctx, holding context.Context, f fault, lasting *sync.WaitGroup) error {
	// Even a server's fault waits for a replica, so that there is work to disturb.
	r, err := w.claimReplica(ctx, f.victim)
	if err != nil {
		return err
	}
	if f.server != nil {
		r.afflicted.Unlock()
		w.logf("%s", f.name)
		return f.server(w, ctx, f.hold)
	}
	w.logf("%s %s", f.name, r.name)
	mend, err := f.replica(ctx, r)
	if err != nil {
		r.afflicted.Unlock()
		return err
	}
	lasting.Go(func() {
		defer r.afflicted.Unlock()
		_ = sleep(holding, f.hold)
		if err := mend(); err != nil {
			w.abort(fmt.Errorf("%s: %w", f.name, err))
		}
	})
	return nil
}

// claimReplica locks the first replica from that index on that is at work and
// has no other fault.
func (w *world) claimReplica(ctx context.Context, from int) (r *replica, err error) {
	err = await(ctx, "a working replica", waitLimit, func(context.Context) error {
		for i := range w.replicas {
			if r = w.replicas[(from+i)%len(w.replicas)]; r.afflicted.TryLock() {
				if r.connected() {
					return nil
				}
				r.afflicted.Unlock()
			}
		}
		return errNotYet
	})
	return r, err
}
