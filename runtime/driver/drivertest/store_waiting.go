package drivertest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

// storeEntries returns entries in the order of a list. Three at a time have the same times.
func storeEntries() []driver.WaitEntry {
	stages := []string{"mats.A", "mats.A:x", "mats.A:Å", "mats.A.b", "mats.AB:x", "mats.a", "other.A"}
	entries := make([]driver.WaitEntry, 42)
	for i := range entries {
		since := StoreEpoch.Add(time.Duration(i/3) * time.Second)
		entries[i] = driver.WaitEntry{ID: uuid.UUID{0: byte(i%3*100 + 1), 15: byte(i)}, WaitInfo: driver.WaitInfo{
			Stage: stages[i%len(stages)], Activity: "sleeping", Key: []string{"", "k", "K", "k ", "%"}[i%5],
			TraceID: []string{"", "t", "T", strings.Repeat("Å", 9000)}[i%4], Since: since, Due: since.Add(time.Hour),
		}}
	}
	return entries
}

// storeWantLists pages through each kind of query, and compares with what all has for it.
func storeWantLists(t *testing.T, all []driver.WaitEntry, list func(driver.WaitQuery) (driver.WaitPage, error)) {
	t.Helper()
	for _, query := range []driver.WaitQuery{
		{}, {Limit: 1}, {Limit: 4}, {Endpoint: "A", Limit: 2}, {Endpoint: "A.b"}, {Endpoint: "none"},
		{Key: "k", Limit: 2}, {Key: "%"}, {Key: "k", Endpoint: "A"}, {Key: "k", TraceID: "t"}, {Key: "\x00\xff"},
		{TraceID: "t", Limit: 3}, {TraceID: strings.Repeat("Å", 9000)}, {TraceID: "T", Endpoint: "A"},
	} {
		query.Prefix = storeFabric
		var want, got []driver.WaitEntry
		for _, e := range all {
			stage, ours := strings.CutPrefix(e.Stage, storeFabric)
			endpoint, _, _ := strings.Cut(stage, ":")
			if ours && slices.Contains([]string{"", endpoint}, query.Endpoint) &&
				slices.Contains([]string{"", e.Key, e.AwaitKey}, query.Key) && slices.Contains([]string{"", e.TraceID}, query.TraceID) {
				want = append(want, e)
			}
		}
		for more := true; more; more = query.After != (driver.Cursor{}) {
			page, err := list(query)
			if err != nil || query.Limit > 0 && len(page.Entries) > query.Limit || len(got) > len(all) {
				t.Fatalf("%+v gave %d entries after %d (%v)", query, len(page.Entries), len(got), err)
			}
			got, query.After = append(got, page.Entries...), page.Next
		}
		storeWant(t, want)(got, nil)
	}
}

func (storeSuite) ListsWaits(t *testing.T, c *StoreClient) {
	var old []driver.WaitEntry
	for _, stage := range []string{"mats.A:x", "mats.A:x", "mats.A:x", "mats.Old"} {
		id := storeParkAsFirstRelease(c, c.DB(), stage, uuid.Nil)
		old = append(old, driver.WaitEntry{ID: id, WaitInfo: driver.WaitInfo{Stage: stage}, Body: []byte("old")})
	}
	slices.SortFunc(old, func(a, b driver.WaitEntry) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	entries := storeEntries()
	c.Must(c.transact(func(tx driver.Querier) error {
		ctx := c.Ctx
		for i := range slices.Backward(entries) {
			entries[i].AwaitKey = []string{"k", "", "other"}[i%3]
			c.Must(c.Park(ctx, tx, driver.Wait{ID: entries[i].ID, WaitInfo: entries[i].WaitInfo, Body: []byte("new")}))
		}
		return nil
	}))
	storeWantLists(t, append(old, entries...), func(query driver.WaitQuery) (driver.WaitPage, error) { return c.ListWaits(c.Ctx, query) })

	second := StoreEpoch.Add(time.Second)
	storeWant(t, []driver.WaitCount{
		{Stage: "mats.A", Count: 6, Oldest: StoreEpoch},
		{Stage: "mats.A.b", Count: 6, Oldest: second},
		{Stage: "mats.A:x", Count: 8, Oldest: StoreEpoch}, // It has 9.
		{Stage: "mats.A:Å", Count: 6, Oldest: StoreEpoch},
		{Stage: "mats.AB:x", Count: 6, Oldest: second},
		{Stage: "mats.Old", Count: 1},
		{Stage: "mats.a", Count: 6, Oldest: second},
	})(c.CountWaits(c.Ctx, storeFabric, 8))
}

func (storeSuite) ListsTimers(t *testing.T, c *StoreClient) {
	entries := storeEntries()
	rows := StoreChanges(0, len(entries)+1).Outbox
	for i, e := range entries {
		rows[i].ID, rows[i].Due, rows[i].Listed = e.ID, e.Due, &e.WaitInfo
	}
	rows[len(entries)].Due = entries[0].Due // This one is not listed.
	c.Must(c.Write(driver.Changes{Outbox: rows[10:]}))
	storeInEachTx(c, func(ctx context.Context, tx driver.Querier) { c.Must(c.Enqueue(ctx, tx, rows[:10])) })
	listAt := func(now time.Time) func(driver.WaitQuery) (driver.WaitPage, error) {
		return func(query driver.WaitQuery) (driver.WaitPage, error) { return c.ListTimers(c.Ctx, query, now) }
	}
	storeWantLists(t, entries, listAt(StoreEpoch))

	c.Must(c.Delete(c.Ctx, []uuid.UUID{entries[40].ID}))
	now, later := entries[2].Due, slices.Delete(entries[3:], 37, 38)
	storeWantLists(t, later, listAt(now))
	storeWant(t, false)(c.PruneTimers(c.Ctx, storeFabric, now))
	storeWantLists(t, later, listAt(StoreEpoch))
	if due := c.ClaimAt(time.Hour); len(due) != 4 {
		t.Errorf("%d rows are due after pruning, want 4", len(due))
	}
}

func (storeSuite) AdoptsTimers(t *testing.T, c *StoreClient) {
	const old = 1200 // more than a batch
	rows := StoreChanges(0, old+5).Outbox
	for i := range rows {
		rows[i].Due, rows[i].Message.ID, rows[i].Message.Body = StoreEpoch.Add(time.Hour), fmt.Sprint(i), []byte("flow")
	}
	rows[0].Message.ID = rows[0].ID.String() // a wait's timer
	rows[1].Due = StoreEpoch
	rows[2].Fabric = "other."
	rows[3].Message.Body = []byte("no flow")
	rows[4].Listed = &driver.WaitInfo{Stage: "mats.New"}
	c.Must(c.Write(driver.Changes{Outbox: rows}))

	described := 0
	describe := func(m driver.Message) *driver.WaitInfo {
		if string(m.Body) != "flow" {
			return nil
		}
		described++
		return &driver.WaitInfo{Stage: "mats.Old", TraceID: "t\x00" + m.ID}
	}
	for passes, after := 0, uuid.Nil; passes < 2; {
		var err error
		after, err = c.AdoptTimers(c.Ctx, storeFabric, after, StoreEpoch, describe)
		if c.Must(err); after == uuid.Nil {
			passes++
		}
	}
	storeWant(t, old)(described, nil)
	storeWant(t, driver.WaitPage{Entries: []driver.WaitEntry{
		{ID: rows[1100].ID, WaitInfo: driver.WaitInfo{Stage: "mats.Old", TraceID: "t1100", Due: rows[1100].Due}},
	}})(c.ListTimers(c.Ctx, driver.WaitQuery{Prefix: storeFabric, Endpoint: "Old", TraceID: "t1100"}, StoreEpoch))

	for more := true; more; {
		var err error
		more, err = c.PruneTimers(c.Ctx, storeFabric, rows[0].Due)
		c.Must(err)
	}
	storeWant(t, driver.WaitPage{})(c.ListTimers(c.Ctx, driver.WaitQuery{}, StoreEpoch))
}
