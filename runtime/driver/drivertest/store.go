package drivertest

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Each method of storeSuite is a test, which gets a store of its own.
type storeSuite struct{}

// Store checks a driver.Store. newDatabase makes an empty database, and returns
// a function that opens one more store on it, as a replica would.
func Store(t *testing.T, newDatabase func(*testing.T) (open func() driver.Database)) {
	t.Run("MigratesTogether", func(t *testing.T) {
		t.Parallel()
		storeMigratesTogether(t, newDatabase(t))
	})
	for method, value := range reflect.ValueOf(storeSuite{}).Methods() {
		test := value.Interface().(func(*testing.T, *StoreClient))
		t.Run(method.Name, func(t *testing.T) {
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
	replicas := []driver.Database{open(), open(), open(), open(), open(), open()}
	migrate := func(i int) error { return driver.StoreOf(replicas[i]).Migrate(t.Context()) }
	if err := together(len(replicas), migrate); err != nil {
		t.Fatal(err)
	}
	c := UseStore(t, open())
	c.Must(c.Stage(1, StoreChanges(1, 1), false))
}

func (storeSuite) RefusesNewerSchema(t *testing.T, c *StoreClient) {
	c.Exec(c.DB(), "INSERT INTO mats_schema (version) VALUES (999)")
	err := c.Migrate(c.Ctx)
	WantFailure(t, err, nil)
	if !strings.Contains(err.Error(), "version 999") {
		t.Errorf("%q does not name the version", err)
	}
}

// The first release refuses tables whose highest version is above 2.
func (storeSuite) AllowsAdditions(t *testing.T, c *StoreClient) {
	var highest int
	c.Must(c.DB().GetContext(c.Ctx, &highest, "SELECT max(version) FROM mats_schema"))
	if highest != 2 {
		t.Errorf("the highest version is %d, so the first release could not start", highest)
	}
	c.Exec(c.DB(), "INSERT INTO mats_schema (version) VALUES (-999)")
	c.Must(c.Migrate(c.Ctx))
}

func (storeSuite) CommitsTogether(_ *testing.T, c *StoreClient) {
	for item, n := range []int{1, 2, 150} {
		changes := StoreChanges(n, n)
		c.WantSeen(changes.Inbox[0], false)
		c.Must(c.Stage(item, changes, true))
		c.WantSeen(changes.Inbox[0], true)
		c.WantSeen(changes.Inbox[n-1], true)
		c.wantEqual("the number of rows", len(c.ClaimAt(0)), n)
	}
	c.WantItems(0, 1, 2)
}

func (storeSuite) RefusesDuplicate(t *testing.T, c *StoreClient) {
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
	c.wantClaim(0)

	for _, stage := range []string{strings.ToUpper(key.Stage), key.Stage + " "} {
		c.Must(c.Write(driver.Changes{Inbox: []driver.InboxKey{{Stage: stage, MessageID: key.MessageID}}}))
	}
	twice := StoreChanges(1, 2)
	twice.Outbox[1].ID = twice.Outbox[0].ID
	WantFailure(t, c.Write(twice), nil) // only the inbox has duplicates
}

func (storeSuite) AdmitsOneOfRivals(_ *testing.T, c *StoreClient) {
	keys := StoreChanges(8, 0).Inbox
	winner := c.wantOneWinner(len(keys), func(i int) (bool, error) {
		err := c.Stage(i, driver.Changes{Inbox: slices.Concat(keys[i:], keys[:i])}, false)
		if errors.Is(err, driver.ErrDuplicate) {
			return false, nil
		}
		return true, err
	})
	c.WantItems(winner)
}

func (storeSuite) RollsBack(_ *testing.T, c *StoreClient) {
	c.DB().SetMaxOpenConns(1) // so that an open transaction left on it would show
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	c.Must(loan.End())
	tx.Rollback()
	c.WantItems()
	c.Must(c.Stage(2, driver.Changes{}, true))
	c.WantItems(2)
}

func (storeSuite) BeginsLazily(t *testing.T, c *StoreClient) {
	c.Must(c.DB().Close())
	tx, loan := c.Borrow()
	c.Must(loan.End())
	c.Must(tx.Commit(c.Ctx, driver.Changes{}, true))
	c.Begin(time.Time{}).Rollback()
	WantFailure(t, c.Stage(1, driver.Changes{}, false), driver.ErrUnavailable)
}

func (storeSuite) WorksOnSmallPools(_ *testing.T, c *StoreClient) {
	const workers = 20
	for round, size := range []int{3, 2, 1} {
		c.DB().SetMaxOpenConns(size)
		c.Must(together(workers, func(i int) error {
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
		}))
	}
	c.WantItems(storeCount(3 * workers)...)
}

func (storeSuite) GivesUpWaiting(t *testing.T, c *StoreClient) {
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

func (storeSuite) CountsRuns(_ *testing.T, c *StoreClient) {
	keys := StoreChanges(2, 0).Inbox
	for _, step := range []struct{ key, delta, want int }{{0, 1, 1}, {0, 2, 3}, {1, 0, 0}, {0, -1, 2}} {
		got, err := c.AddRuns(c.Ctx, keys[step.key], step.delta, StoreEpoch)
		c.wantResult("the sum", got, err, step.want)
	}
	for key, want := range map[driver.InboxKey]int{keys[0]: 2, {Stage: "never run"}: 0} {
		got, err := c.Runs(c.Ctx, key)
		c.wantResult("the runs in "+key.Stage, got, err, want)
	}
	c.WantSeen(keys[0], false)
}

func (storeSuite) Prunes(t *testing.T, c *StoreClient) {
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
		got, err := c.AddRuns(c.Ctx, key, 0, StoreEpoch)
		c.wantResult("the runs", got, err, want)
	}
}

func (storeSuite) RecordsBlobs(t *testing.T, c *StoreClient) {
	at := time.UnixMilli(1000)
	want := func(key string, recorded bool) {
		t.Helper()
		tx, loan := c.Borrow()
		defer tx.Rollback()
		err := c.RecordBlobs(c.Ctx, loan, []string{key}, at)
		if _ = loan.End(); recorded != errors.Is(err, driver.ErrDuplicate) || !recorded && err != nil {
			t.Fatalf("recording %q gave %v; want a duplicate: %t", key, err, recorded)
		}
	}
	want("a", false)
	want("a", false)
	c.Must(c.RecordBlobs(c.Ctx, c.DB(), []string{"a", "b"}, at))
	want("a", true)
	want("A", false)
	c.Must(c.ForgetBlobs(c.Ctx, []string{"a", "unknown"}))
	want("a", false)
	want("b", true)
	_, err := c.Prune(c.Ctx, at.Add(time.Millisecond))
	c.Must(err)
	want("b", false)
}

func (storeSuite) KeepsSettings(t *testing.T, c *StoreClient) {
	swap := func(name, from, to string, want bool) {
		t.Helper()
		got, err := c.SwapSetting(c.Ctx, storeFabric, name, from, to)
		c.wantResult("whether the setting was swapped", got, err, want)
	}
	list := func(fabric, prefix string, want map[string]string) {
		t.Helper()
		got, err := c.Settings(c.Ctx, fabric, prefix)
		c.wantResult("the settings", got, err, want)
	}
	swap("a", "", "", true)
	swap("a", "x", "y", false)
	swap("a", "", "x", true)
	swap("a", "", "y", false)
	swap("a", "", "", false)
	swap("a", "X", "y", false)
	swap("a", "x ", "", false)
	swap("a", "x", "x", true)
	swap("a", "x", "y", true)
	list(storeFabric, "", map[string]string{"a": "y"})
	swap("a", "y", "", true)
	list(storeFabric, "", nil)

	long, large := "p_"+strings.Repeat("å", 199), strings.Repeat(`blåbær🫐'\?`, 600)
	for name, value := range map[string]string{long: large, "p_": "1", "P_": "2", "pq": "3", "o": "4"} {
		swap(name, "", value, true)
	}
	list(storeFabric, "p_", map[string]string{long: large, "p_": "1"})
	list("other.", "", nil)
	swap(long, large, "", true)
}

func (storeSuite) SwapsSettingForOne(_ *testing.T, c *StoreClient) {
	from := ""
	for _, to := range []string{"a", "b", "", "a", "b", ""} {
		c.wantOneWinner(6, func(int) (bool, error) { return c.SwapSetting(c.Ctx, storeFabric, "leader", from, to) })
		from = to
	}
}
