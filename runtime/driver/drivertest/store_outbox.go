package drivertest

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func (storeSuite) KeepsMessageIntact(_ *testing.T, c *StoreClient) {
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
		c.wantClaim(time.Second, changes.Outbox...)
	}
}

func (storeSuite) PostponesRows(_ *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 2)
	postponed := &changes.Outbox[0]
	c.Must(c.Write(changes))
	postponed.Due = StoreEpoch.Add(time.Second)
	c.Must(c.Postpone(c.Ctx, []uuid.UUID{postponed.ID, uuid.New()}, postponed.Due))
	c.wantClaim(time.Second-time.Millisecond, changes.Outbox[1])
	c.wantClaim(time.Second, *postponed)
}

func (storeSuite) LeasesRows(_ *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 3)
	late, early, foreign := &changes.Outbox[0], &changes.Outbox[1], &changes.Outbox[2]
	late.Due = StoreEpoch.Add(time.Second)
	foreign.Fabric = "other."
	c.Must(c.Write(changes))

	c.wantClaim(-time.Millisecond)
	c.wantClaim(0, *early)
	early.Due = StoreEpoch.Add(time.Minute)
	c.wantClaim(time.Minute, *late, *early)

	// One claim postponed each row by its own count.
	late.Due, early.Due = StoreEpoch.Add(2*time.Minute), StoreEpoch.Add(3*time.Minute)
	c.wantClaim(2*time.Minute - time.Millisecond)
	c.wantClaim(3*time.Minute, *late, *early)

	c.Must(c.Delete(c.Ctx, nil))
	c.Must(c.Delete(c.Ctx, []uuid.UUID{early.ID, uuid.New()}))
	late.Due = StoreEpoch.Add(5 * time.Minute)
	c.wantClaim(time.Hour, *late)
}

func (storeSuite) SharesClaims(_ *testing.T, c *StoreClient) {
	const total = 1500
	c.Must(c.Write(StoreChanges(0, total)))
	var claimed [4][]uuid.UUID
	c.Must(together(len(claimed), func(sweeper int) error {
		for {
			rows, err := c.Claim(c.Ctx, storeFabric, driver.Selection{}, StoreEpoch, storeLease)
			if len(rows) == 0 {
				return err
			}
			for _, row := range rows {
				claimed[sweeper] = append(claimed[sweeper], row.ID)
			}
		}
	}))
	ids := slices.Concat(claimed[:]...)
	c.wantEqual("the number of claims", len(ids), total)
	c.Must(c.Delete(c.Ctx, ids))
	c.wantClaim(time.Hour)
}

func (storeSuite) BoundsClaimSize(t *testing.T, c *StoreClient) {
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

func (storeSuite) Enqueues(_ *testing.T, c *StoreClient) {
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
	c.wantClaim(0)
	c.Must(tx.Commit())
	c.wantClaim(0, rows[1])
}

func (storeSuite) SumsUpOverdue(t *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 3)
	changes.Outbox[1].Due = StoreEpoch.Add(time.Hour)
	changes.Outbox[2].Fabric = "other."
	c.Must(c.Write(changes))
	want := func(at time.Duration, want driver.Overdue) {
		t.Helper()
		now := StoreEpoch.Add(at)
		got, err := c.Overdue(c.Ctx, changes.Outbox[0].Fabric, now, now.Add(2*time.Hour))
		c.wantResult("the overdue rows", got, err, want)
	}
	want(-time.Millisecond, driver.Overdue{})
	want(0, driver.Overdue{Rows: 1, EarliestDue: StoreEpoch})
	c.ClaimAt(0)
	want(0, driver.Overdue{})
	c.ClaimAt(time.Minute)
	want(time.Minute, driver.Overdue{Rows: 1, EarliestDue: StoreEpoch.Add(3 * time.Minute), MostClaims: 2})
}

func (storeSuite) ClaimsSelectedRows(_ *testing.T, c *StoreClient) {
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
		var ids []string
		for _, row := range rows {
			ids = append(ids, row.Message.ID)
		}
		slices.Sort(ids)
		c.wantResult("the rows of claim "+strconv.Itoa(i), strings.Join(ids, ""), err, step.want)
	}
}

func (storeSuite) CountsRetries(_ *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 9)
	rows := changes.Outbox
	for i := range rows[:8] { // the last is a plain message
		rows[i].Message.Headers = flow.WithAttempts(nil, i/2)
	}
	rows[3].Message.To.Name = "Stock.count"
	rows[4].Fabric = "other."
	rows[5].Due = StoreEpoch.Add(time.Hour)
	rows[6].Message.Headers = flow.Cause{Reason: flow.ReasonError, Attempts: 6}.Headers(nil)
	rows[7].Message.Headers = map[string]string{"foreign": flow.HeaderAttempts}
	c.Must(c.Write(changes))

	got, err := c.Retries(c.Ctx, storeFabric, StoreEpoch.Add(time.Minute))
	c.wantResult("the retries", got, err, map[string]int{"Stock.reserve": 3, "Stock.count": 1})
}

func (storeSuite) TellsNextDue(_ *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 3)
	for i, due := range []int64{9000, 5000, 1000} {
		changes.Outbox[i].Fabric, changes.Outbox[i].Due = []string{"a.", "a.", "b."}[i], time.UnixMilli(due)
	}
	c.Must(c.Write(changes))
	c.wantNextDue("a.", time.UnixMilli(5000))
	c.wantNextDue("c.", time.Time{})
}

func (c *StoreClient) wantNextDue(fabric string, want time.Time) {
	c.t.Helper()
	due, err := c.NextDue(c.Ctx, fabric)
	c.wantResult("when the next row is due", due, err, want)
}
