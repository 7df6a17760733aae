package relay

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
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
)

// PruneInbox deletes the inbox keys that are past their Retention, from now until Stop.
func (o *Outbox) PruneInbox() {
	o.pruneUntilStop(func() (more bool, err error) {
		err = o.Database.Use(o.running, func(ctx context.Context) (err error) {
			more, err = o.Store.Prune(ctx, o.Clock.Now().Add(-Retention))
			return err
		})
		return more, err
	})
}

// PruneBlobs has prune delete the blobs that were released a day ago, from now until Stop.
func (p *Publisher) PruneBlobs(prune func(ctx context.Context, before time.Time) (more bool, err error), clock driver.Clock) {
	p.pruneUntilStop(func() (more bool, err error) {
		ctx, cancel := context.WithTimeout(p.running, pruneInterval)
		defer cancel()
		more, err = prune(ctx, clock.Now().Add(-blobGrace))
		if err != nil && p.running.Err() == nil {
			p.destinations.logger.Warn("cannot delete released blobs; will try again", "error", err)
		}
		return more, err
	})
}

func (p *Publisher) pruneUntilStop(pruneBatch func() (more bool, err error)) {
	p.Background(func() {
		for {
			pause := pruneInterval/2 + rand.N(pruneInterval) // replicas drift apart
			if more, err := pruneBatch(); more && err == nil {
				pause = prunePause
			}
			if !outage.Sleep(p.running, pause) {
				return
			}
		}
	})
}
