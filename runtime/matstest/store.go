package matstest

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// store is an app's database as its nodes see it. The fabric sweeps the outbox in
// their place, since it could not tell when their own sweepers are done.
type store struct {
	driver.Store
	fabric *Fabric
	rerun  bool

	sweeping   sync.Mutex
	rolledBack sync.Map // of driver.InboxKey
}

// Claim sweeps, so that a send with mats.InTx goes even if the test does not settle.
func (s *store) Claim(ctx context.Context, _ string, _ driver.Selection, _ time.Time, _ func(int) time.Duration) ([]driver.OutboxRow, error) {
	return nil, s.sweep(ctx)
}

func (*store) NextDue(context.Context, string) (time.Time, error) { return time.Time{}, nil }

// Prune does nothing: by the fabric's clock, it could take other tests' records.
func (*store) Prune(context.Context, time.Time) (bool, error) { return false, nil }

// sweep publishes the rows that are due, except those that a node has published
// and not yet got round to deleting.
func (s *store) sweep(ctx context.Context) error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	f := s.fabric
	for {
		rows, err := s.Store.Claim(ctx, f.prefix, driver.Selection{}, f.Now(), func(int) time.Duration { return 0 })
		if err != nil || len(rows) == 0 {
			return err
		}
		ids := make([]uuid.UUID, len(rows))
		for i, row := range rows {
			ids[i] = row.ID
			if f.broker.hasCarried(row.Message) {
				continue
			}
			if err := f.broker.publish(row.Message); err != nil {
				return err
			}
		}
		if err := s.Delete(ctx, ids); err != nil {
			return err
		}
	}
}

func (s *store) Park(ctx context.Context, tx driver.Querier, wait driver.Wait) error {
	b := s.fabric.broker
	b.update(func() {
		if b.alone != nil {
			b.alone.waits = append(b.alone.waits, wait)
		}
	})
	return s.Store.Park(ctx, tx, wait)
}

func (s *store) Begin(notBefore time.Time) driver.Tx {
	t := tx{s.Store.Begin(notBefore), s}
	if s.rerun {
		return &rerunTx{Tx: t, store: s}
	}
	return t
}

type tx struct {
	driver.Tx
	store *store
}

func (t tx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	b := t.store.fabric.broker
	for i, row := range changes.Outbox {
		if attempts := flow.Attempts(row.Message.Headers); attempts > 0 && attempts <= b.promptRetries {
			changes.Outbox[i].Due = changes.At
			defer func() { _ = t.store.sweep(ctx) }() // or else Settle does, and reports the error
		}
	}
	if err := t.Tx.Commit(ctx, changes, more); err != nil {
		return err
	}
	b.update(func() {
		if b.alone != nil {
			b.alone.rows = append(b.alone.rows, changes.Outbox...)
		}
	})
	return nil
}
