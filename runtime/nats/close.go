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
	c.mu.Lock()
	closed := c.closing
	c.closing = true
	c.mu.Unlock()
	if closed {
		return nil
	}
	consumers := c.consumers()
	for _, consumer := range consumers {
		consumer.Cancel()
	}
	closed = await(ctx, func() {
		tidying, cancel := context.WithTimeout(ctx, closeTime)
		defer cancel()
		c.tidy(tidying, consumers)
		c.end()
		c.nc.Close()
	})
	c.end()
	for _, consumer := range consumers {
		consumer.eachFeed((*feed).dropAll)
	}
	if c.publisher.failAll(); closed {
		await(ctx, c.publisher.open.Wait)
	}
	return nil
}

// tidy gives everything back that the connection holds, and its locks last.
func (c *conn) tidy(ctx context.Context, consumers []*consumer) {
	// One feed whose leader is away must not keep the others from giving back what they hold.
	for began := time.Now(); !parkAll(consumers) && time.Since(began) < closeTime/2; {
		if !c.nc.IsConnected() || !outage.Sleep(ctx, 5*time.Millisecond) {
			return
		}
	}
	c.end()
	if !c.writer.flush(ctx) {
		return
	}
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for _, f := range c.private {
		group.Go(func() error { return c.deleteConsumer(ctx, f.stream, f.tap.config.Durable) })
	}
	group.Go(func() error { return c.listQueues(ctx) })
	_, _ = group.Wait(), c.locks.release(ctx)
}

func parkAll(consumers []*consumer) (idle bool) {
	idle = true
	for _, consumer := range consumers {
		for _, f := range consumer.feeds {
			idle = f.parkAll() && idle
		}
	}
	return idle
}

// await runs work that may be stuck in a write, and reports whether it was done before ctx ended.
func await(ctx context.Context, work func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
