package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	deleteInterval = 100 * time.Millisecond
	deleteBatch    = 1000
)

// confirmedRows are outbox rows that the broker has, and that await deletion.
type confirmedRows struct {
	waiting chan struct{}
	// deleting is held from taking rows until they are deleted.
	deleting sync.Mutex

	mu  sync.Mutex
	ids []uuid.UUID
}

func (c *confirmedRows) add(id uuid.UUID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ids = append(c.ids, id)
	signal(c.waiting)
}

func (c *confirmedRows) take() []uuid.UUID {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := c.ids
	c.ids = nil
	return ids
}

func (o *Outbox) deleteForever() {
	for {
		select {
		case <-o.running.Done():
			return
		case <-o.confirmed.waiting:
			if outage.Sleep(o.running, deleteInterval) {
				// Stop does not cut this short, which would leave these rows to be sent again.
				_ = o.deleteConfirmed(context.WithoutCancel(o.running))
			}
		}
	}
}

// deleteConfirmed gives up at the first error, which keeps memory bounded. The
// sweeper sends such rows again, and their receivers' inboxes drop them.
func (o *Outbox) deleteConfirmed(ctx context.Context) error {
	o.confirmed.deleting.Lock()
	defer o.confirmed.deleting.Unlock()
	for ids := range slices.Chunk(o.confirmed.take(), deleteBatch) {
		if err := o.Database.Use(ctx, func(ctx context.Context) error { return o.Store.Delete(ctx, ids) }); err != nil {
			return err
		}
	}
	return nil
}
