package attach

import (
	"context"
	"fmt"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	queuePrefetch = 4
	// maxRefusals is how often a key may fail while the blob store releases another.
	maxRefusals = 3
)

// Consume releases the blobs that are named in [flow.ReleasedBlobsQueue], until running
// ends. It returns once it is receiving, and ctx bounds only that.
func (k *Keeper) Consume(ctx, running context.Context, group *sync.WaitGroup, conn driver.Conn) error {
	if k.Blobs == nil {
		return nil
	}
	deliveries := make(chan driver.Delivery, queuePrefetch)
	consumer, err := conn.Consume(ctx, driver.Source{Queue: driver.Queue{Name: flow.ReleasedBlobsQueue}, Prefetch: queuePrefetch}, deliveries)
	if err != nil {
		return fmt.Errorf("the queue of released blobs: %w", err)
	}
	group.Go(func() {
		defer consumer.Cancel()
		r := &releaser{Keeper: k}
		for running.Err() == nil {
			select {
			case delivery := <-deliveries:
				r.handle(running, delivery)
			case <-running.Done():
			}
		}
	})
	return nil
}

// A releaser works through the queue.
type releaser struct {
	*Keeper
	// probe is an empty blob, once one has been needed.
	probe driver.PendingBlob
}

// handle sends what it cannot release to the back of the queue, since a broker does not
// let a message be held for as long as an outage can last.
func (r *releaser) handle(running context.Context, delivery driver.Delivery) {
	keys, err := flow.DecodeReleasedBlobs(delivery.Body)
	if err != nil {
		r.Logger.Error("message dropped", "queue", r.Prefix+flow.ReleasedBlobsQueue, "error", err)
	}
	refusals := map[string]int{}
	for left := r.release(keys); len(left) > 0; left = r.release(left) {
		if running.Err() != nil {
			return
		}
		if !r.releasesOthers() {
			if outage.Sleep(running, OutagePause) {
				r.relay.Deliver(ReleaseMessages(left), delivery.Ack)
			}
			return
		}
		if refusals[left[0]]++; refusals[left[0]] >= maxRefusals {
			r.Logger.Error("the blob store will not release a key; dropped", "blob", printable.Cut(left[0], flow.MaxEndpointID))
			left = left[1:]
		}
	}
	delivery.Ack()
}

// releasesOthers tells an outage from a key that the blob store could not have made.
func (r *releaser) releasesOthers() bool {
	return withTimeLimit(func(ctx context.Context) error {
		if r.probe.Key == "" {
			blob, err := r.put(ctx, nil)
			if err != nil {
				return err
			}
			r.probe = blob
		}
		if err := r.Blobs.Release(ctx, r.probe.Key, r.Clock.Now()); err != nil {
			return err
		}
		return r.Keep(ctx, []driver.PendingBlob{r.probe})
	}) == nil
}
