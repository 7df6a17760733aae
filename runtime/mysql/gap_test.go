package mysql_test

import (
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
