// Package retrycount counts the retries that wait in a node's outbox, for operators'
// tools. It reads the database only while they ask, and at a bounded rate however many
// do. A slow database does not hold up the node's answer.
package retrycount

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// patience leaves an answer time to reach a tool that listens for half a second.
	patience = 150 * time.Millisecond
	// After a read, the database rests for minRest, or restFactor times as long as it took.
	minRest, restFactor = 2 * time.Second, 10
	// readTime bounds a read, and maxAge the use of its result.
	readTime, maxAge = 2 * time.Second, 30 * time.Second
)

var errPending = errors.New("the database has not answered yet")

// A Count is the retries in one database.
type Count struct {
	// Database is the same for all the nodes that share the rows.
	Database string
	ByStage  map[string]int
}

// A Counter shares the reads of one node. It is safe for concurrent use.
type Counter struct {
	mu             sync.Mutex
	latest         Count
	err            error
	readAt, nextAt time.Time
	reading        bool
}

// Get returns a recent count. If it calls read for a new one, it waits a moment for that, which
// then goes on in group until ctx ends.
func (c *Counter) Get(ctx context.Context, group *sync.WaitGroup, read func(context.Context) (Count, error)) (Count, error) {
	if c.claimRead() {
		done := make(chan struct{})
		group.Go(func() {
			defer close(done)
			c.refresh(ctx, read)
		})
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > maxAge {
		return Count{}, errPending
	}
	return c.latest, c.err
}

func (c *Counter) claimRead() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := !c.reading && !time.Now().Before(c.nextAt)
	c.reading = c.reading || due
	return due
}

func (c *Counter) refresh(ctx context.Context, read func(context.Context) (Count, error)) {
	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	began := time.Now()
	count, err := read(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest, c.err, c.readAt, c.reading = count, err, time.Now(), false
	c.nextAt = c.readAt.Add(max(minRest, restFactor*c.readAt.Sub(began)))
}
