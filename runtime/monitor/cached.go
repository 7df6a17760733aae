package monitor

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	// An answer is asked for anew after renewAfter. For staleAfter more, it is shown
	// without waiting for the next.
	renewAfter = time.Second
	staleAfter = 15 * time.Second
	// fetchTime is for a broker that hangs.
	fetchTime = time.Minute
)

// A reading is the latest answer to a question. At is zero before the first.
type reading[T any] struct {
	Value   T
	Err     error
	At      time.Time
	renewAt time.Time
}

// cached shares a slow question among all who are looking, and asks it only then.
type cached[T any] struct {
	life  context.Context
	fetch func(context.Context) (T, error)
	// minRest is for a question that costs too much to be asked every second.
	minRest  time.Duration
	latest   atomic.Pointer[reading[T]]
	renewals singleflight.Group
}

// get waits for an answer that is due for renewal to be renewed: until ctx ends if it
// is stale, and otherwise for no longer than patience.
func (c *cached[T]) get(ctx context.Context, patience time.Duration) reading[T] {
	if overdue := time.Since(c.load().renewAt); overdue > 0 {
		var enough <-chan time.Time
		if overdue < staleAfter {
			enough = time.After(patience)
		}
		select {
		case <-c.renewals.DoChan("", c.renew):
		case <-enough:
		case <-ctx.Done():
		}
	}
	return *c.load()
}

// peek never waits.
func (c *cached[T]) peek() reading[T] {
	ended, cancel := context.WithCancel(c.life)
	cancel()
	return c.get(ended, 0)
}

func (c *cached[T]) load() *reading[T] {
	c.latest.CompareAndSwap(nil, &reading[T]{})
	return c.latest.Load()
}

func (c *cached[T]) renew() (any, error) {
	ctx, cancel := context.WithTimeout(c.life, fetchTime)
	defer cancel()
	before, began := c.load(), time.Now()
	value, err := c.fetch(ctx)
	// A broker that is slow to answer gets to rest for longer.
	rest := max(renewAfter, c.minRest, min(2*time.Since(began), staleAfter))
	c.latest.CompareAndSwap(before, &reading[T]{value, err, began, time.Now().Add(rest)})
	return nil, nil
}

// expire is for when the answer has changed. One that is on its way is dropped.
func (c *cached[T]) expire() {
	expired := *c.load()
	expired.renewAt = time.Time{}
	c.latest.Store(&expired)
	c.renewals.Forget("")
}
