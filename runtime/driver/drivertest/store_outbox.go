package drivertest

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

func storeWantRows(t *testing.T, got []driver.OutboxRow, want ...driver.OutboxRow) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("claimed rows (-want +got):\n%s", diff)
	}
}

func storeKeepsMessageIntact(t *testing.T, c *StoreClient) {
	messages := []driver.Message{
		{To: driver.Queue{Name: "empty"}},
		{
			To: driver.Queue{Name: "blå'bær", Kind: driver.Private}, ID: "a\x00\xff",
			Headers: map[string]string{"a": "", "\xfe": "\x00\xff", "long": string(make([]byte, 300))},
			Body:    []byte("\x00\xff'\\"),
		},
	}
	// A store may write one row differently from several.
	for _, batch := range [][]driver.Message{messages[:1], messages[1:], messages} {
		changes := StoreChanges(0, len(batch))
		for i, m := range batch {
			changes.Outbox[i].Message = m
			changes.Outbox[i].Due = StoreEpoch.Add(time.Duration(i) * time.Millisecond)
		}
		c.Must(c.Write(changes))
		storeWantRows(t, c.ClaimAt(time.Second), changes.Outbox...)
	}
}

func storeLeasesRows(t *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 3)
	late, early, foreign := &changes.Outbox[0], &changes.Outbox[1], &changes.Outbox[2]
	late.Due = StoreEpoch.Add(time.Second)
	foreign.Fabric = "other."
	c.Must(c.Write(changes))

	storeWantRows(t, c.ClaimAt(-time.Millisecond))
	storeWantRows(t, c.ClaimAt(0), *early)
	early.Due = StoreEpoch.Add(time.Minute)
	storeWantRows(t, c.ClaimAt(time.Minute), *late, *early)

	// One claim postponed each row by its own count.
	late.Due, early.Due = StoreEpoch.Add(2*time.Minute), StoreEpoch.Add(3*time.Minute)
	storeWantRows(t, c.ClaimAt(2*time.Minute-time.Millisecond))
	storeWantRows(t, c.ClaimAt(3*time.Minute), *late, *early)

	c.Must(c.Delete(c.Ctx, nil))
	c.Must(c.Delete(c.Ctx, []uuid.UUID{early.ID, uuid.New()}))
	late.Due = StoreEpoch.Add(5 * time.Minute)
	storeWantRows(t, c.ClaimAt(time.Hour), *late)
}

func storeSharesClaims(t *testing.T, c *StoreClient) {
	const total = 1500
	c.Must(c.Write(StoreChanges(0, total)))
	var mu sync.Mutex
	var ids []uuid.UUID
	var sweepers errgroup.Group
	for range 4 {
		sweepers.Go(func() error {
			for {
				rows, err := c.Claim(c.Ctx, storeFabric, driver.Selection{}, StoreEpoch, storeLease)
				if len(rows) == 0 {
					return err
				}
				mu.Lock()
				for _, row := range rows {
					ids = append(ids, row.ID)
				}
				mu.Unlock()
			}
		})
	}
	c.Must(sweepers.Wait())
	if len(ids) != total {
		t.Fatalf("%d rows were claimed %d times", total, len(ids))
	}
	c.Must(c.Delete(c.Ctx, ids))
	storeWantRows(t, c.ClaimAt(time.Hour))
}

func storeBoundsClaimSize(t *testing.T, c *StoreClient) {
	body := slices.Repeat([]byte{7}, 15<<20)
	changes := StoreChanges(0, 2)
	for i := range changes.Outbox {
		changes.Outbox[i].Message.Body = body
	}
	c.Must(c.Write(changes))
	for range changes.Outbox {
		if rows := c.ClaimAt(0); len(rows) != 1 || string(rows[0].Message.Body) != string(body) {
			t.Fatalf("claimed %d huge rows, want one, intact", len(rows))
		}
	}
}

func storeEnqueues(t *testing.T, c *StoreClient) {
	rows := StoreChanges(0, 2).Outbox
	undone, err := c.DB().BeginTxx(c.Ctx, nil)
	c.Must(err)
	c.Must(c.Enqueue(c.Ctx, undone, rows[:1]))
	c.Must(undone.Rollback())

	tx, err := c.DB().BeginTxx(c.Ctx, nil)
	c.Must(err)
	c.Must(c.Enqueue(c.Ctx, tx, nil))
	c.Must(c.Enqueue(c.Ctx, tx, rows[1:]))
	rows[0].ID = rows[1].ID
	c.Must(c.Enqueue(c.Ctx, tx, rows[:1]))
	storeWantRows(t, c.ClaimAt(0))
	c.Must(tx.Commit())
	storeWantRows(t, c.ClaimAt(0), rows[1])
}

func storeSumsUpOverdue(t *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 3)
	changes.Outbox[1].Due = StoreEpoch.Add(time.Hour)
	changes.Outbox[2].Fabric = "other."
	c.Must(c.Write(changes))
	want := func(at time.Duration, want driver.Overdue) {
		t.Helper()
		now := StoreEpoch.Add(at)
		got, err := c.Overdue(c.Ctx, changes.Outbox[0].Fabric, now, now.Add(2*time.Hour))
		c.Must(err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("at %v (-want +got):\n%s", at, diff)
		}
	}
	want(-time.Millisecond, driver.Overdue{})
	want(0, driver.Overdue{Rows: 1, EarliestDue: StoreEpoch})
	c.ClaimAt(0)
	want(0, driver.Overdue{})
	c.ClaimAt(time.Minute)
	want(time.Minute, driver.Overdue{Rows: 1, EarliestDue: StoreEpoch.Add(3 * time.Minute), MostClaims: 2})
}

func storeClaimsSelectedRows(t *testing.T, c *StoreClient) {
	queue, topic, other := driver.Queue{Name: "a"}, driver.Queue{Name: "a", Kind: driver.Topic}, driver.Queue{Name: "b"}
	changes := StoreChanges(0, 4)
	for i, to := range []driver.Queue{queue, topic, other, queue} {
		row := &changes.Outbox[i]
		row.Due, row.Message.To, row.Message.ID = StoreEpoch.Add(time.Duration(i)*time.Second), to, strconv.Itoa(i)
	}
	changes.Outbox[3].Message.Body = make([]byte, 2000)
	c.Must(c.Write(changes))
	many := []driver.RowGroup{{To: queue}}
	for i := range 2000 {
		many = append(many, driver.RowGroup{To: driver.Queue{Name: strconv.Itoa(i)}})
	}

	now := StoreEpoch.Add(time.Hour)
	for i, step := range []struct {
		selected driver.Selection
		want     string
	}{
		{driver.Selection{Only: []driver.RowGroup{{To: topic}, {To: queue, MinSize: 1000}}}, "13"},
		{driver.Selection{Unclaimed: true, From: StoreEpoch.Add(time.Second)}, "2"},
		{driver.Selection{Limit: 1}, "0"},
		{driver.Selection{Except: many}, "12"},
		{driver.Selection{Except: []driver.RowGroup{{To: other}, {To: queue, MinSize: 1000}}}, "01"},
	} {
		rows, err := c.Claim(c.Ctx, storeFabric, step.selected, now, func(int) time.Duration { return 0 })
		c.Must(err)
		var ids []string
		for _, row := range rows {
			ids = append(ids, row.Message.ID)
		}
		slices.Sort(ids)
		if got := strings.Join(ids, ""); got != step.want {
			t.Errorf("claim %d got the rows %q, want %q", i, got, step.want)
		}
	}
}
