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
	wait := driver.Wait{ID: uuid.New(), Timer: timer.Outbox[0].ID, WaitInfo: driver.WaitInfo{Stage: "p.A.b:Å"}, Body: []byte{0, 0xff}}
	park := func(ctx context.Context, tx driver.Querier) error { return c.Park(ctx, tx, wait) }
	c.Must(storeTransact(c, park))
	if err := storeTransact(c, park); !errors.Is(err, driver.ErrWaitExists) {
		t.Errorf("parking twice gave %v", err)
	}

	var winners atomic.Int32
	var rivals errgroup.Group
	for range 8 {
		rivals.Go(func() error {
			return storeTransact(c, func(ctx context.Context, tx driver.Querier) error {
				got, err := c.LockWait(ctx, tx, wait.ID)
				if got == nil {
					return err
				}
				winners.Add(1)
				if diff := cmp.Diff(wait, *got); diff != "" {
					t.Errorf("the wait changed:\n%s", diff)
				}
				return c.DeleteWait(ctx, tx, got)
			})
		})
	}
	c.Must(rivals.Wait())
	if due, err := c.NextDue(c.Ctx, timer.Outbox[0].Fabric); winners.Load() != 1 || !due.IsZero() || err != nil {
		t.Errorf("%d took the wait, and its timer is due at %v (%v)", winners.Load(), due, err)
	}
	WantFailure(t, storeTransact(c, func(ctx context.Context, tx driver.Querier) error { return c.DeleteWait(ctx, tx, &wait) }), driver.ErrConflict)
}

func storeDecidesWaits(t *testing.T, c *StoreClient) {
	for _, timedOut := range []bool{false, true} {
		timer := StoreChanges(0, 1)
		c.Must(c.Write(timer))
		wait := driver.Wait{ID: uuid.New(), Timer: timer.Outbox[0].ID, WaitInfo: driver.WaitInfo{Stage: "p.A.b"}, Body: []byte("parked"), TimedOut: timedOut}
		c.Must(storeTransact(c, func(ctx context.Context, tx driver.Querier) error {
			c.Must(c.Park(ctx, tx, wait))
			c.Must(c.DecideWait(ctx, tx, &wait))
			got, err := c.LockWait(ctx, tx, wait.ID)
			c.Must(err)
			parts, _, err := c.AddPart(ctx, tx, wait.ID, driver.Part{Branches: 2, Body: []byte("answer")})
			if got.Timer != uuid.Nil || got.TimedOut != timedOut || (parts == 0) != timedOut {
				t.Errorf("with TimedOut %v, the wait is %+v, and has %d parts", timedOut, got, parts)
			}
			return err
		}))
		if due, err := c.NextDue(c.Ctx, timer.Outbox[0].Fabric); !due.IsZero() || err != nil {
			t.Errorf("the timer is due at %v (%v)", due, err)
		}
	}
}

func storeGathersParts(t *testing.T, c *StoreClient) {
	const branches = 20
	wait := driver.Wait{ID: uuid.New(), WaitInfo: driver.WaitInfo{Stage: "p.A.b"}, Body: []byte("parked")}
	c.Must(storeTransact(c, func(ctx context.Context, tx driver.Querier) error { return c.Park(ctx, tx, wait) }))
	add := func(branch int) (parts int, err error) {
		err = storeTransact(c, func(ctx context.Context, tx driver.Querier) (err error) {
			var size int64
			part := driver.Part{Branch: branch, Branches: branches, Body: []byte{byte(branch), 0}, Size: 2}
			if parts, size, err = c.AddPart(ctx, tx, wait.ID, part); size != int64(2*parts) {
				t.Errorf("%d parts have the size %d", parts, size)
			}
			return err
		})
		return parts, err
	}
	var completions atomic.Int32
	var answers errgroup.Group
	for branch := range branches {
		wait.Parts = append(wait.Parts, []byte{byte(branch), 0})
		answers.Go(func() error {
			parts, err := add(branches - 1 - branch)
			if parts == branches {
				completions.Add(1)
			}
			return err
		})
	}
	c.Must(answers.Wait())
	if parts, err := add(0); parts != branches || err != nil || completions.Load() != 1 {
		t.Errorf("%d answers completed the gather, and one that came again found %d parts (%v)", completions.Load(), parts, err)
	}
	c.Must(storeTransact(c, func(ctx context.Context, tx driver.Querier) error {
		joined, err := c.LockWait(ctx, tx, wait.ID)
		if diff := cmp.Diff(&wait, joined); diff != "" || err != nil {
			t.Fatalf("the joined wait differs (%v):\n%s", err, diff)
		}
		return c.DeleteWait(ctx, tx, joined)
	}))
	if parts, err := add(0); parts != 0 || err != nil {
		t.Errorf("a late answer found %d parts (%v)", parts, err)
	}
}
