package drivertest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

// storeTransact commits what work does, unless it fails.
func storeTransact(c *StoreClient, work func(context.Context, driver.Querier) error) error {
	tx, loan := c.Borrow()
	if err := errors.Join(work(c.Ctx, loan), loan.End()); err != nil {
		tx.Rollback()
		return err
	}
	return tx.Commit(c.Ctx, driver.Changes{}, false)
}

func storeTellsNextDue(t *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 3)
	for i, due := range []int64{9000, 5000, 1000} {
		changes.Outbox[i].Fabric, changes.Outbox[i].Due = []string{"a.", "a.", "b."}[i], time.UnixMilli(due)
	}
	c.Must(c.Write(changes))
	for fabric, want := range map[string]time.Time{"a.": time.UnixMilli(5000), "c.": {}} {
		if due, err := c.NextDue(c.Ctx, fabric); err != nil || !due.Equal(want) {
			t.Errorf("fabric %s: got %v and %v, want %v", fabric, due, err, want)
		}
	}
}

func storeGivesAWaitToOne(t *testing.T, c *StoreClient) {
	timer := StoreChanges(0, 1)
	c.Must(c.Write(timer))
	wait := driver.Wait{ID: uuid.New(), Timer: timer.Outbox[0].ID, Stage: "p.A.b:Å", Body: []byte{0, 0xff}}
	park := func(ctx context.Context, tx driver.Querier) error { return c.Park(ctx, tx, wait) }
	c.Must(storeTransact(c, park))
	if err := storeTransact(c, park); !errors.Is(err, driver.ErrWaitExists) {
		t.Errorf("parking twice gave %v", err)
	}

	var winners atomic.Int32
	take := func(timer uuid.UUID) error {
		return storeTransact(c, func(ctx context.Context, tx driver.Querier) error {
			got, err := c.TakeWait(ctx, tx, wait.ID, timer)
			if got != nil {
				winners.Add(1)
				if diff := cmp.Diff(wait, *got); diff != "" {
					t.Errorf("the wait changed:\n%s", diff)
				}
			}
			return err
		})
	}
	if c.Must(take(uuid.New())); winners.Load() != 0 {
		t.Fatal("another parking's timer took the wait")
	}
	var rivals errgroup.Group
	for i := range 8 {
		rivals.Go(func() error { return take([]uuid.UUID{uuid.Nil, wait.Timer}[i%2]) })
	}
	c.Must(rivals.Wait())
	if due, err := c.NextDue(c.Ctx, timer.Outbox[0].Fabric); winners.Load() != 1 || !due.IsZero() || err != nil {
		t.Errorf("%d took the wait, and its timer is due at %v (%v)", winners.Load(), due, err)
	}
}

func storeGathersParts(t *testing.T, c *StoreClient) {
	const branches = 20
	wait := driver.Wait{ID: uuid.New(), Stage: "p.A.b", Body: []byte("parked")}
	c.Must(storeTransact(c, func(ctx context.Context, tx driver.Querier) error { return c.Park(ctx, tx, wait) }))
	joined := make(chan *driver.Wait, branches)
	add := func(branch int) (parts int, err error) {
		err = storeTransact(c, func(ctx context.Context, tx driver.Querier) (err error) {
			var size int64
			if parts, size, err = c.AddPart(ctx, tx, wait.ID, branch, []byte{byte(branch), 0}, 2); size != int64(2*parts) {
				t.Errorf("%d parts have the size %d", parts, size)
			}
			if parts == branches {
				var got *driver.Wait
				got, err = c.TakeWait(ctx, tx, wait.ID, uuid.Nil)
				joined <- got
			}
			return err
		})
		return parts, err
	}
	var answers errgroup.Group
	for branch := range branches {
		wait.Parts = append(wait.Parts, []byte{byte(branch), 0})
		answers.Go(func() error { _, err := add(branches - 1 - branch); return err })
	}
	c.Must(answers.Wait())
	if diff := cmp.Diff(&wait, Await(t, joined)); diff != "" {
		t.Errorf("the joined wait differs:\n%s", diff)
	}
	if parts, err := add(0); parts != 0 || err != nil || len(joined) > 0 {
		t.Errorf("a late answer found %d parts (%v)", parts, err)
	}
}
