package mysql_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

func TestLookingForAnUnknownWaitDoesNotBlockParking(t *testing.T) {
	t.Parallel()
	c := use(t, "?innodb_lock_wait_timeout=2")
	resumer, loan := c.Borrow()
	defer resumer.Rollback()
	if wait, err := c.LockWait(c.Ctx, loan, uuid.New()); wait != nil || err != nil {
		t.Fatalf("got %v, %v", wait, err)
	}

	parker, loan := c.Borrow()
	parked := driver.Wait{ID: uuid.New(), WaitInfo: driver.WaitInfo{Stage: "T.top"}, Body: []byte("flow")}
	c.Must(c.Park(c.Ctx, loan, parked))
	if wait, err := c.LockWait(c.Ctx, loan, parked.ID); wait == nil {
		t.Errorf("a transaction does not find the wait that it has parked: %v", err)
	}
	c.Must(parker.Commit(c.Ctx, drivertest.StoreChanges(1, 0), false))
}

func TestKeysDoNotBlockTheirNeighbours(t *testing.T) {
	t.Parallel()
	c := use(t, "?innodb_lock_wait_timeout=2")
	// Each transaction stays open while the next works on either side of its rows.
	for _, n := range []byte{5, 4, 6} {
		tx, loan := c.Borrow()
		defer tx.Rollback()
		id := uuid.UUID{n}
		key := driver.InboxKey{Stage: "T.top", MessageID: id}
		for range 2 { // The rows are missing at first, and then they are there.
			_, readKey := c.ReadKey(c.Ctx, loan, id)
			_, readWait := c.ReadWait(c.Ctx, loan, id)
			_, seen := c.SeenIn(c.Ctx, loan, key)
			_, lock := c.LockKey(c.Ctx, loan, driver.Key{ID: id})
			_, remember := c.Remember(c.Ctx, loan, key, drivertest.StoreEpoch)
			_, swap := c.SwapLatest(c.Ctx, loan, key, driver.DatedID{ID: id, At: drivertest.StoreEpoch})
			c.Must(errors.Join(readKey, readWait, seen, lock, remember, swap, c.SaveKey(c.Ctx, loan, driver.Key{ID: id, Tail: 1})))
		}
		c.Must(c.SaveKey(c.Ctx, loan, driver.Key{ID: id}))
		c.Must(c.Park(c.Ctx, loan, driver.Wait{ID: id, Body: []byte("flow")}))
		c.Must(c.MarkWait(c.Ctx, loan, id, driver.WaitInfo{Since: drivertest.StoreEpoch}))
	}
}
