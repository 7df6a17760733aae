// Package retrycount counts the retries that wait in a node's outbox, for operators'
// tools. It reads the database only while they ask, and at a bounded rate however many
// do. A slow database does not hold up the node's answer.
package retrycount

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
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
	// reading is held during a read and the rest that follows it.
	reading sync.Mutex
	latest  atomic.Pointer[result]
}

type result struct {
	count Count
	err   error
	at    time.Time
}

// Get returns a recent count. If it calls read for a new one, it waits a moment for that, which
// then goes on in group until ctx ends.
func (c *Counter) Get(ctx context.Context, group *sync.WaitGroup, read func(context.Context) (Count, error)) (Count, error) {
	if c.reading.TryLock() {
		done := make(chan struct{})
		group.Go(func() {
			defer close(done)
			ctx, cancel := context.WithTimeout(ctx, readTime)
			defer cancel()
			began := time.Now()
			count, err := read(ctx)
			c.latest.Store(&result{count, err, time.Now()})
			time.AfterFunc(max(minRest, restFactor*time.Since(began)), c.reading.Unlock)
		})
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
	if r := c.latest.Load(); r != nil && time.Since(r.at) <= maxAge {
		return r.count, r.err
	}
	return Count{}, errPending
}
