package relay

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	// Retention is how long the inbox remembers a message.
	Retention = 7 * 24 * time.Hour

	// blobGrace keeps a released blob for a message that comes again to a stage
	// which keeps no record.
	blobGrace = 24 * time.Hour

	pruneInterval = time.Minute
	// prunePause leaves the database to the stages between two batches.
	prunePause = 10 * time.Millisecond

	deleteInterval = 100 * time.Millisecond
	deleteBatch    = 1000
)

// confirmedRows are outbox rows that the broker has, and that await deletion.
type confirmedRows struct {
	waiting chan struct{}
	mu      sync.Mutex
	ids     []uuid.UUID
}

func (c *confirmedRows) add(id uuid.UUID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ids = append(c.ids, id)
	select {
	case c.waiting <- struct{}{}:
	default:
	}
}

func (c *confirmedRows) take() []uuid.UUID {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := c.ids
	c.ids = nil
	return ids
}

func (r *Relay) deleteForever() {
	for {
		select {
		case <-r.running.Done():
			return
		case <-r.confirmed.waiting:
			if r.pause(deleteInterval) {
				// Not cut short by Stop, which would leave these rows to be sent again.
				r.deleteConfirmed(context.WithoutCancel(r.running))
			}
		}
	}
}

// deleteConfirmed gives up at the first error, which keeps memory bounded. The
// sweeper sends such rows again, and their receivers' inboxes drop them.
func (r *Relay) deleteConfirmed(ctx context.Context) {
	for ids := range slices.Chunk(r.confirmed.take(), deleteBatch) {
		if !r.useStore(ctx, func(ctx context.Context) error { return r.Store.Delete(ctx, ids) }) {
			return
		}
	}
}

func (r *Relay) pruneForever(prune func() (more bool)) {
	for {
		wait := pruneInterval/2 + rand.N(pruneInterval) // replicas drift apart
		if prune() {
			wait = prunePause
		}
		if !r.pause(wait) {
			return
		}
	}
}

func (r *Relay) pruneInbox() (more bool) {
	pruned := r.useStore(r.running, func(ctx context.Context) (err error) {
		more, err = r.Store.Prune(ctx, r.Clock.Now().Add(-Retention))
		return err
	})
	return pruned && more
}

func (r *Relay) pruneBlobs() (more bool) {
	ctx, cancel := context.WithTimeout(r.running, pruneInterval)
	defer cancel()
	more, err := r.Blobs.Prune(ctx, r.Clock.Now().Add(-blobGrace))
	if err != nil && r.running.Err() == nil {
		r.Logger.Warn("cannot delete released blobs; will try again", "error", err)
	}
	return err == nil && more
}
