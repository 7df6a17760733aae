package nats

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// closeTime bounds a tidy close. What is left undone after it expires on the server.
const closeTime = 5 * time.Second

func (c *conn) Close(ctx context.Context) error {
	consumers := c.consumers()
	c.mu.Lock()
	closed, private := c.running == nil, c.private
	c.running = nil
	c.mu.Unlock()
	if closed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, closeTime)
	defer cancel()
	for _, consumer := range consumers {
		consumer.Cancel()
	}
	tidied := make(chan struct{})
	go func() {
		defer close(tidied)
		c.tidy(ctx, private)
		c.end()
		c.nc.Close()
	}()
	select {
	case <-tidied:
	case <-ctx.Done(): // The library may be stuck in a write.
		c.end()
	}
	c.leases.dropAll()
	c.publisher.close()
	return nil
}

// tidy gives everything back that the connection holds, and its locks last.
func (c *conn) tidy(ctx context.Context, private []*feed) {
	if !c.flush(ctx) {
		return
	}
	arrived := make(chan struct{})
	if c.nc.Barrier(func() { close(arrived) }) == nil {
		waitFor(ctx, arrived) // Messages that were on their way now have leases.
	}
	for c.copying.Load() > 0 && outage.Sleep(ctx, time.Millisecond) {
	}
	c.end()
	c.leases.dropAll()
	c.leases.returnDropped()
	c.flush(ctx)
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for _, f := range private {
		group.Go(func() error { return c.deleteConsumer(ctx, f.stream, f.tap.config.Durable) })
	}
	group.Go(func() error { return c.listQueues(ctx) })
	_, _ = group.Wait(), c.locks.release(ctx)
}

// flush reports whether the server has all that was given to the writer.
func (c *conn) flush(ctx context.Context) bool {
	written := make(chan struct{})
	c.writer.do(func() { close(written) })
	return waitFor(ctx, written) && c.nc.IsConnected() && c.nc.FlushWithContext(ctx) == nil
}

func waitFor(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
