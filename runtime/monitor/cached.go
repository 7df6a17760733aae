package monitor

import (
	"context"
	"sync"
	"time"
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
	Value T
	Err   error
	At    time.Time
}

// cached shares a slow question among all who are looking, and asks it only then.
type cached[T any] struct {
	background *background
	fetch      func(context.Context) (T, error)

	mu     sync.Mutex
	latest reading[T]
	// renewAt and staleAt follow from latest, unless expire came since.
	renewAt, staleAt time.Time
	// fetching is closed when the answer is in, and nil if none is awaited.
	fetching chan struct{}
}

// get waits for an answer that is not stale, until ctx ends.
func (c *cached[T]) get(ctx context.Context) reading[T] {
	if _, better := c.look(); better != nil {
		select {
		case <-better:
		case <-ctx.Done():
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

// renewed also waits, for half a page's time, for an answer that is on its way.
func (c *cached[T]) renewed(ctx context.Context) reading[T] {
	c.look()
	c.mu.Lock()
	fetching := c.fetching
	c.mu.Unlock()
	if fetching != nil {
		select {
		case <-fetching:
		case <-time.After(pageTime / 2):
		}
	}
	return c.get(ctx)
}

// peek never waits.
func (c *cached[T]) peek() reading[T] {
	latest, _ := c.look()
	return latest
}

// look also returns what to wait for, if the answer is stale.
func (c *cached[T]) look() (latest reading[T], better <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.fetching == nil && now.After(c.renewAt) {
		done := make(chan struct{})
		if c.background.start(func(ctx context.Context) { c.renew(ctx, done) }) == nil {
			c.fetching = done
		}
	}
	if now.After(c.staleAt) {
		return c.latest, c.fetching
	}
	return c.latest, nil
}

func (c *cached[T]) renew(ctx context.Context, done chan struct{}) {
	defer close(done)
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	began := time.Now()
	value, err := c.fetch(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fetching == done {
		now := time.Now()
		c.latest, c.fetching = reading[T]{value, err, began}, nil
		// A broker that is slow to answer gets to rest for longer.
		c.renewAt = now.Add(max(renewAfter, min(2*now.Sub(began), staleAfter)))
		c.staleAt = c.renewAt.Add(staleAfter)
	}
}

// expire is for when the answer has changed. One that is on its way is dropped.
func (c *cached[T]) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewAt, c.staleAt, c.fetching = time.Time{}, time.Time{}, nil
}
