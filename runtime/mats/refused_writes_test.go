package mats_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

// A fullStore answers queries and finds no chores to do, but can add no row.
type fullStore struct {
	driver.Store
	full atomic.Bool
}

var errDiskFull = fmt.Errorf("%w: the disk is full", driver.ErrUnavailable)

type fullTx struct {
	driver.Tx
	store *fullStore
}

func (s *fullStore) Begin(notBefore time.Time) driver.Tx { return fullTx{s.Store.Begin(notBefore), s} }

func (t fullTx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if t.store.full.Load() {
		t.Rollback()
		return errDiskFull
	}
	return t.Tx.Commit(ctx, changes, more)
}

func (s *fullStore) AddRuns(ctx context.Context, key driver.InboxKey, delta int, now time.Time) (int, error) {
	if s.full.Load() {
		return 0, errDiskFull
	}
	return s.Store.AddRuns(ctx, key, delta, now)
}

func TestHealthStaysDownWhileOnlyWritesFail(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFabric(t, memory.New(), stores["sqlite"](t))
		store := &fullStore{Store: f.store}
		node := f.node(func(c *mats.Config) { c.Store = driver.NewDatabase(store) })
		noter := hostNoter(node, "T.note", oneAttempt)
		f.start(node)
		store.full.Store(true)
		f.check(noter.Send(f.ctx, "hello"))
		for range 300 {
			time.Sleep(100 * time.Millisecond)
			if node.Health() == nil {
				t.Fatal("Health is nil while the disk is full")
			}
		}
		store.full.Store(false)
		f.wantNotes("hello")
		synctest.Wait()
		f.check(node.Health())
	})
}
