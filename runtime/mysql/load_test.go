package mysql_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

func TestHousekeepingWaitsForNoLock(t *testing.T) {
	t.Parallel()
	c := use(t, "?innodb_lock_wait_timeout=1")
	before, locked, after := drivertest.StoreChanges(5, 5), drivertest.StoreChanges(1, 2), drivertest.StoreChanges(5, 5)
	uncommitted := locked.Outbox[1:]
	locked.Outbox = locked.Outbox[:1]
	c.Must(errors.Join(c.Write(before), c.Write(locked), c.Write(after)))
	rival := c.DB().MustBegin()
	c.Exec(rival, "SELECT 1 FROM mats_inbox WHERE message_id = ? AND stage = ? FOR UPDATE", locked.Inbox[0].MessageID[:], locked.Inbox[0].Stage)
	c.Exec(rival, "SELECT 1 FROM mats_outbox WHERE id = ? FOR UPDATE", locked.Outbox[0].ID[:])
	c.Must(c.Enqueue(c.Ctx, rival, uncommitted))

	var ids []uuid.UUID
	for _, row := range c.ClaimAt(0) {
		ids = append(ids, row.ID)
	}
	if len(ids) != 10 {
		t.Errorf("claimed %d rows, want the 10 that are not locked", len(ids))
	}
	c.Must(c.Delete(c.Ctx, ids))
	_, err := c.Prune(c.Ctx, drivertest.StoreEpoch.Add(time.Hour))
	c.Must(err)
	c.WantSeen(locked.Inbox[0], true)
	c.WantSeen(after.Inbox[0], false)
	c.Must(rival.Rollback())
}

func TestStagesAndHousekeepingNeverDeadlock(t *testing.T) {
	t.Parallel()
	c := use(t, "")
	const workers, rounds = 8, 40
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				changes := drivertest.StoreChanges(2, 3)
				stageErr := c.Stage(worker*rounds+i, changes, true)
				_, runsErr := c.AddRuns(c.Ctx, changes.Inbox[0], 1, changes.At)
				_, claimErr := c.Claim(c.Ctx, changes.Outbox[0].Fabric, driver.Selection{}, changes.At, func(n int) time.Duration { return time.Duration(n) * time.Second })
				deleteErr := c.Delete(c.Ctx, []uuid.UUID{changes.Outbox[0].ID, changes.Outbox[2].ID, uuid.New()})
				_, pruneErr := c.Prune(c.Ctx, changes.At.Add(time.Hour))
				err = errors.Join(stageErr, runsErr, claimErr, deleteErr, pruneErr)
			}
			return err
		})
	}
	c.Must(group.Wait())
}

func TestCommandsPerStage(t *testing.T) {
	t.Parallel()
	c := use(t, "")
	c.DB().SetMaxOpenConns(1) // the counters belong to a connection
	commands := func() int {
		var counters []struct {
			Name  string `db:"Variable_name"`
			Value int    `db:"Value"`
		}
		c.Must(c.DB().Select(&counters, `SHOW SESSION STATUS WHERE variable_name IN ('Questions', 'Com_stmt_prepare')`))
		return counters[0].Value + counters[1].Value
	}
	before := commands()
	c.Must(c.Write(drivertest.StoreChanges(3, 3)))
	if got := commands() - before - 1; got != 5 {
		t.Errorf("the runtime sent %d commands, want 5", got)
	}
}
