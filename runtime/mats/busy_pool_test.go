package mats_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

// A hookedBucket calls a function, once, when it is next asked for pending blobs.
type hookedBucket struct {
	*prunedBucket
	beforePending atomic.Pointer[func()]
}

func (b *hookedBucket) Pending(ctx context.Context, sender string, before time.Time, limit int) ([]driver.PendingBlob, error) {
	if hook := b.beforePending.Swap(nil); hook != nil {
		(*hook)()
	}
	return b.prunedBucket.Pending(ctx, sender, before, limit)
}

func TestHousekeepingWaitsItsTurnForAConnection(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFabric(t, memory.New(), stores["sqlite"](t))
		f.store.DB().SetMaxOpenConns(1)
		b, clock := newPrunedBucket(f), newSetClock(time.Now())
		hooked := &hookedBucket{prunedBucket: b}
		node := f.node(clock.use, func(c *mats.Config) { c.Blobs = hooked })
		noter := hostNoter(node, "T.note")
		f.start(node)
		tx := must(f.store.DB().BeginTxx(f.ctx, nil))
		f.check(noter.Send(f.ctx, "never sent", withLargeFile, mats.InTx(tx)))
		f.check(tx.Rollback())

		// The pool is taken just after the inbox is pruned, which comes before the blobs.
		held := make(chan func(), 1)
		synctest.Wait()
		hooked.beforePending.Store(new(func() { held <- f.holdPool(node) }))
		clock.set(time.Now().AddDate(0, 0, 2))
		release := receive(f, held)
		time.Sleep(30 * time.Second)
		release()
		time.Sleep(time.Second)
		if b.count("pending/") != 0 || strings.Contains(f.logs.String(), "WARN") {
			t.Error("the blob is still pending, or trouble was logged")
		}
	})
}
