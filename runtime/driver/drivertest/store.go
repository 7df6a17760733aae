package drivertest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Store checks a driver.Store. newDatabase makes an empty database, and returns
// a function that opens one more store on it, as a replica would.
func Store(t *testing.T, newDatabase func(*testing.T) (open func() driver.Database)) {
	t.Run("MigratesTogether", func(t *testing.T) {
		t.Parallel()
		storeMigratesTogether(t, newDatabase(t))
	})
	for name, test := range map[string]func(*testing.T, *StoreClient){
		"RefusesNewerSchema":     storeRefusesNewerSchema,
		"CommitsTogether":        storeCommitsTogether,
		"RefusesDuplicate":       storeRefusesDuplicate,
		"AdmitsOneOfRivals":      storeAdmitsOneOfRivals,
		"RollsBack":              storeRollsBack,
		"BeginsLazily":           storeBeginsLazily,
		"WorksOnSmallPools":      storeWorksOnSmallPools,
		"GivesUpWaiting":         storeGivesUpWaiting,
		"CountsRuns":             storeCountsRuns,
		"Prunes":                 storePrunes,
		"KeepsMessageIntact":     storeKeepsMessageIntact,
		"LeasesRows":             storeLeasesRows,
		"SharesClaims":           storeSharesClaims,
		"BoundsClaimSize":        storeBoundsClaimSize,
		"ClaimsSelectedRows":     storeClaimsSelectedRows,
		"Enqueues":               storeEnqueues,
		"TellsNextDue":           storeTellsNextDue,
		"SumsUpOverdue":          storeSumsUpOverdue,
		"CountsRetries":          storeCountsRetries,
		"GivesAWaitToOne":        storeGivesAWaitToOne,
		"DecidesWaits":           storeDecidesWaits,
		"GathersParts":           storeGathersParts,
		"DescribesWaits":         storeDescribesWaits,
		"KeepsKeys":              storeKeepsKeys,
		"LocksAKeyForOne":        storeLocksAKeyForOne,
		"ChainsSentRequests":     storeChainsSentRequests,
		"Remembers":              storeRemembers,
		"ListsWaits":             storeListsWaits,
		"ListsTimers":            storeListsTimers,
		"AdoptsTimers":           storeAdoptsTimers,
		"RecordsBlobs":           storeRecordsBlobs,
		"KeepsSettings":          storeKeepsSettings,
		"SwapsSettingForOne":     storeSwapsSettingForOne,
		"AllowsAdditions":        storeAllowsAdditions,
		"LoanQueries":            storeLoanQueries,
		"LoanIsSpoiled":          storeLoanIsSpoiled,
		"LoanRecovers":           storeLoanRecovers,
		"LoanEnds":               storeLoanEnds,
		"LoanIsShared":           storeLoanIsShared,
		"LoanIsCancelled":        storeLoanIsCancelled,
		"LoanOutlastsBorrower":   storeLoanOutlastsBorrower,
		"LoanSurvivesPanicValue": storeLoanSurvivesPanicValue,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, UseStore(t, newDatabase(t)()))
		})
	}
}

// StoreBenchmark times a stage's transaction: begin, one INSERT, and a commit
// with one inbox key and one outbox row. The store must be empty.
func StoreBenchmark(b *testing.B, store driver.Database) {
	c := UseStore(b, store)
	var items atomic.Int64
	stage := func(b *testing.B, more bool) {
		if err := c.Stage(int(items.Add(1)), StoreChanges(1, 1), more); err != nil {
			b.Error(err)
		}
	}
	b.Run("alone", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			stage(b, false)
		}
	})
	b.Run("backlog", func(b *testing.B) {
		b.ReportAllocs()
		b.SetParallelism(4)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				stage(b, true)
			}
		})
	})
}

func storeMigratesTogether(t *testing.T, open func() driver.Database) {
	var replicas errgroup.Group
	for range 6 {
		store := driver.StoreOf(open())
		replicas.Go(func() error { return store.Migrate(t.Context()) })
	}
	if err := replicas.Wait(); err != nil {
		t.Fatal(err)
	}
	c := UseStore(t, open())
	c.Must(c.Stage(1, StoreChanges(1, 1), false))
}

func storeRefusesNewerSchema(t *testing.T, c *StoreClient) {
	c.Exec(c.DB(), "INSERT INTO mats_schema (version) VALUES (999)")
	err := c.Migrate(c.Ctx)
	WantFailure(t, err, nil)
	if !strings.Contains(err.Error(), "version 999") {
		t.Errorf("%q does not name the version", err)
	}
}

func storeCommitsTogether(t *testing.T, c *StoreClient) {
	for item, n := range []int{1, 2, 150} {
		changes := StoreChanges(n, n)
		c.WantSeen(changes.Inbox[0], false)
		c.Must(c.Stage(item, changes, true))
		c.WantSeen(changes.Inbox[0], true)
		c.WantSeen(changes.Inbox[n-1], true)
		if got := len(c.ClaimAt(0)); got != n {
			t.Errorf("claimed %d rows, want %d", got, n)
		}
	}
	c.WantItems(0, 1, 2)
}

func storeRefusesDuplicate(t *testing.T, c *StoreClient) {
	first := StoreChanges(1, 0)
	c.Must(c.Write(first))
	key, fresh := first.Inbox[0], StoreChanges(1, 0).Inbox[0]
	for _, keys := range [][]driver.InboxKey{{key}, {fresh, key}, {fresh, fresh}} {
		changes := StoreChanges(0, 1)
		changes.Inbox = keys
		WantFailure(t, c.Stage(1, changes, true), driver.ErrDuplicate)
		WantFailure(t, c.Write(changes), driver.ErrDuplicate)
	}
	c.WantItems()
	c.WantSeen(fresh, false)
	if rows := c.ClaimAt(0); len(rows) > 0 {
		t.Errorf("%d rows of failed commits are in the outbox", len(rows))
	}

	for _, stage := range []string{strings.ToUpper(key.Stage), key.Stage + " "} {
		c.Must(c.Write(driver.Changes{Inbox: []driver.InboxKey{{Stage: stage, MessageID: key.MessageID}}}))
	}
	twice := StoreChanges(1, 2)
	twice.Outbox[1].ID = twice.Outbox[0].ID
	WantFailure(t, c.Write(twice), nil) // only the inbox has duplicates
}

func storeAdmitsOneOfRivals(t *testing.T, c *StoreClient) {
	keys := StoreChanges(8, 0).Inbox
	var rivals errgroup.Group
	var winners, winner atomic.Int64
	for i := range keys {
		rivals.Go(func() error {
			rotated := append(append([]driver.InboxKey{}, keys[i:]...), keys[:i]...)
			err := c.Stage(i, driver.Changes{Inbox: rotated}, false)
			if err == nil {
				winners.Add(1)
				winner.Store(int64(i))
			} else if !errors.Is(err, driver.ErrDuplicate) {
				return err
			}
			return nil
		})
	}
	c.Must(rivals.Wait())
	if winners.Load() != 1 {
		t.Fatalf("%d transactions committed the same keys", winners.Load())
	}
	c.WantItems(int(winner.Load()))
}

func storeRollsBack(_ *testing.T, c *StoreClient) {
	c.DB().SetMaxOpenConns(1) // so that an open transaction left on it would show
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	c.Must(loan.End())
	tx.Rollback()
	c.WantItems()
	c.Must(c.Stage(2, driver.Changes{}, true))
	c.WantItems(2)
}

func storeBeginsLazily(t *testing.T, c *StoreClient) {
	c.Must(c.DB().Close())
	tx, loan := c.Borrow()
	c.Must(loan.End())
	c.Must(tx.Commit(c.Ctx, driver.Changes{}, true))
	c.Begin(time.Time{}).Rollback()
	WantFailure(t, c.Stage(1, driver.Changes{}, false), driver.ErrUnavailable)
}

func storeWorksOnSmallPools(_ *testing.T, c *StoreClient) {
	const workers = 20
	for round, size := range []int{3, 2, 1} {
		c.DB().SetMaxOpenConns(size)
		var stages errgroup.Group
		for i := range workers {
			stages.Go(func() error {
				changes := StoreChanges(1, 1)
				tx, loan := c.Borrow()
				err := c.Add(loan, round*workers+i)
				if size > 1 { // a second connection, while holding the first
					_, seenErr := c.Seen(c.Ctx, changes.Inbox[0])
					err = errors.Join(err, seenErr)
				}
				err = errors.Join(err, loan.End(), tx.Commit(c.Ctx, changes, i%2 == 0))
				_, claimErr := c.Claim(c.Ctx, storeFabric, driver.Selection{}, StoreEpoch, storeLease)
				return errors.Join(err, claimErr)
			})
		}
		c.Must(stages.Wait())
	}
	c.WantItems(storeCount(3 * workers)...)
}

func storeGivesUpWaiting(t *testing.T, c *StoreClient) {
	c.DB().SetMaxOpenConns(2)
	holder, held := c.Borrow()
	c.Must(c.Add(held, 1))

	ctx, cancel := context.WithTimeout(c.Ctx, 300*time.Millisecond)
	defer cancel()
	tx := c.Begin(time.Time{})
	loan := tx.Lend(ctx)
	for _, err := range []error{c.Add(loan, 2), loan.End(), c.Begin(time.Time{}).Commit(ctx, StoreChanges(1, 0), false)} {
		if WantFailure(t, err, driver.ErrConflict); !errors.Is(err, driver.ErrNotBegun) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%q does not say that the context ended before anything was begun", err)
		}
	}
	tx.Rollback()

	// Housekeeping with nothing to do waits for no stage.
	_, err := c.Prune(c.Ctx, StoreEpoch)
	c.Must(err)
	c.ClaimAt(0)

	c.Must(held.End())
	c.Must(holder.Commit(c.Ctx, driver.Changes{}, false))
	c.Must(c.Stage(3, driver.Changes{}, false))
	c.WantItems(1, 3)
}

func storeCountsRuns(t *testing.T, c *StoreClient) {
	keys := StoreChanges(2, 0).Inbox
	for _, step := range []struct{ key, delta, want int }{{0, 1, 1}, {0, 2, 3}, {1, 0, 0}, {0, -1, 2}} {
		got, err := c.AddRuns(c.Ctx, keys[step.key], step.delta, StoreEpoch)
		if err != nil || got != step.want {
			t.Fatalf("%+v: got %d, %v", step, got, err)
		}
	}
	for key, want := range map[driver.InboxKey]int{keys[0]: 2, {Stage: "never run"}: 0} {
		if got, err := c.Runs(c.Ctx, key); err != nil || got != want {
			t.Errorf("the runs of %v are %d, %v; want %d", key, got, err, want)
		}
	}
	c.WantSeen(keys[0], false)
}

func storePrunes(t *testing.T, c *StoreClient) {
	old, kept := StoreChanges(2500, 1), StoreChanges(1, 0)
	old.At = StoreEpoch.Add(-time.Millisecond)
	for _, changes := range []driver.Changes{old, kept} {
		c.Must(c.Write(changes))
		_, err := c.AddRuns(c.Ctx, changes.Inbox[0], 1, changes.At)
		c.Must(err)
	}
	calls := 0
	for more := true; more; calls++ {
		var err error
		more, err = c.Prune(c.Ctx, StoreEpoch)
		c.Must(err)
	}
	var keys int
	c.Must(c.DB().GetContext(c.Ctx, &keys, "SELECT count(*) FROM mats_inbox"))
	if rows := len(c.ClaimAt(0)); calls < 2 || keys != 1 || rows != 1 {
		t.Errorf("%d calls left %d keys and %d outbox rows; want several calls, 1 and 1", calls, keys, rows)
	}
	c.WantSeen(kept.Inbox[0], true)
	for want, key := range []driver.InboxKey{old.Inbox[0], kept.Inbox[0]} {
		if got, err := c.AddRuns(c.Ctx, key, 0, StoreEpoch); err != nil || got != want {
			t.Errorf("got %d runs, %v; want %d", got, err, want)
		}
	}
}
