package drivertest

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

// transact commits what work does, unless it fails.
func (c *StoreClient) transact(work func(driver.Querier) error) error {
	tx, loan := c.Borrow()
	if err := errors.Join(work(loan), loan.End()); err != nil {
		tx.Rollback()
		return err
	}
	return tx.Commit(c.Ctx, driver.Changes{}, false)
}

// newWait returns a wait that has yet to be parked, and whose timer is in the outbox.
func (c *StoreClient) newWait() driver.Wait {
	timer := StoreChanges(0, 1)
	c.Must(c.Write(timer))
	return driver.Wait{ID: uuid.New(), Timer: timer.Outbox[0].ID, WaitInfo: driver.WaitInfo{Stage: "p.A.b:Å"}, Body: []byte{0, 0xff}}
}

func (c *StoreClient) park(wait driver.Wait) error {
	return c.transact(func(tx driver.Querier) error { return c.Park(c.Ctx, tx, wait) })
}

// take locks and deletes a wait, and reports whether it was there. It must be as given.
func (c *StoreClient) take(wait driver.Wait) (found bool, err error) {
	err = c.transact(func(tx driver.Querier) error {
		got, err := c.LockWait(c.Ctx, tx, wait.ID)
		if found = got != nil; !found || err != nil {
			return err
		}
		if diff := cmp.Diff(wait, *got); diff != "" {
			c.t.Errorf("the wait has changed:\n%s", diff)
		}
		return c.DeleteWait(c.Ctx, tx, got)
	})
	return found, err
}

func (storeSuite) GivesAWaitToOne(t *testing.T, c *StoreClient) {
	wait := c.newWait()
	c.Must(c.park(wait))
	if err := c.park(wait); !errors.Is(err, driver.ErrWaitExists) {
		t.Errorf("parking twice gave %v", err)
	}
	c.wantOneWinner(8, func(int) (bool, error) { return c.take(wait) })
	c.wantNextDue(storeFabric, time.Time{})
	WantFailure(t, c.transact(func(tx driver.Querier) error { return c.DeleteWait(c.Ctx, tx, &wait) }), driver.ErrConflict)
}

func (storeSuite) DecidesWaits(_ *testing.T, c *StoreClient) {
	for _, timedOut := range []bool{false, true} {
		wait := c.newWait()
		wait.TimedOut = timedOut
		c.Must(c.transact(func(tx driver.Querier) error {
			c.Must(c.Park(c.Ctx, tx, wait))
			c.Must(c.DecideWait(c.Ctx, tx, &wait))
			wait.Timer = uuid.Nil
			got, err := c.LockWait(c.Ctx, tx, wait.ID)
			c.wantResult("the decided wait", got, err, &wait)
			parts, _, err := c.AddPart(c.Ctx, tx, wait.ID, driver.Part{Branches: 2, Body: []byte("answer")})
			c.wantEqual("whether an answer is turned away", parts == 0, timedOut)
			return err
		}))
		c.wantNextDue(storeFabric, time.Time{})
	}
}

func (storeSuite) GathersParts(t *testing.T, c *StoreClient) {
	const branches = 20
	wait := driver.Wait{ID: uuid.New(), WaitInfo: driver.WaitInfo{Stage: "p.A.b"}, Body: []byte("parked")}
	c.Must(c.park(wait))
	for branch := range branches {
		wait.Parts = append(wait.Parts, []byte{byte(branch), 0})
	}
	add := func(branch int) (parts int, err error) {
		err = c.transact(func(tx driver.Querier) (err error) {
			var size int64
			part := driver.Part{Branch: branch, Branches: branches, Body: wait.Parts[branch], Size: 2}
			if parts, size, err = c.AddPart(c.Ctx, tx, wait.ID, part); size != int64(2*parts) {
				t.Errorf("%d parts have the size %d", parts, size)
			}
			return err
		})
		return parts, err
	}
	c.wantOneWinner(branches, func(i int) (completes bool, err error) {
		parts, err := add(branches - 1 - i)
		return parts == branches, err
	})
	parts, err := add(0)
	c.wantResult("the parts that a repeated answer finds", parts, err, branches)
	found, err := c.take(wait)
	c.wantResult("whether the joined wait is there", found, err, true)
	parts, err = add(0)
	c.wantResult("the parts that a late answer finds", parts, err, 0)
}
