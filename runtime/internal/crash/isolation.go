package crash

import (
	"context"
	"math"

	"golang.org/x/sync/semaphore"
)

// A level says what a run must be kept apart from.
type level int

const (
	besideAll level = iota
	apartFromSuspects
	alone
)

// Isolation keeps the runs of one node apart, as far as their records require.
type Isolation struct {
	suspects *semaphore.Weighted
	// Every run holds one unit of runs, and one that is alone holds them all.
	runs *semaphore.Weighted
}

// NewIsolation returns the Isolation of a node on which nothing runs.
func NewIsolation() *Isolation {
	return &Isolation{suspects: semaphore.NewWeighted(1), runs: semaphore.NewWeighted(math.MaxInt32)}
}

// Share calls run once no other run needs to be alone.
func (i *Isolation) Share(run func()) {
	_ = i.runs.Acquire(context.Background(), 1) // fails only if the context ends
	defer i.runs.Release(1)
	run()
}

// raise waits until a run that holds one level holds a higher one. It returns the
// level that is held afterwards, also with an error.
func (i *Isolation) raise(ctx context.Context, from, to level) (level, error) {
	if from < apartFromSuspects {
		if err := i.suspects.Acquire(ctx, 1); err != nil {
			return from, err
		}
	}
	if to == alone {
		if err := i.runs.Acquire(ctx, math.MaxInt32); err != nil {
			return apartFromSuspects, err
		}
	}
	return to, nil
}

func (i *Isolation) release(held level) {
	if held == alone {
		i.runs.Release(math.MaxInt32)
	}
	if held >= apartFromSuspects {
		i.suspects.Release(1)
	}
}
