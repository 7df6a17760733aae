package drivertest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

// StoreEpoch is the time at which a StoreClient records keys and makes rows due.
var StoreEpoch = time.UnixMilli(1_800_000_000_123)

// A StoreClient drives a store in a test, and fails the test on any surprise.
type StoreClient struct {
	driver.Store
	// Ctx ends when the test has taken too long.
	Ctx context.Context
	t   testing.TB
}

// UseStore migrates an empty store and adds the table items (id), whose id is
// its primary key.
func UseStore(t testing.TB, db driver.Database) *StoreClient {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	store := driver.StoreOf(db)
	c := &StoreClient{Store: store, Ctx: ctx, t: t}
	c.Must(store.Migrate(ctx))
	c.Exec(store.DB(), "CREATE TABLE items (id BIGINT PRIMARY KEY)")
	return c
}

// Must fails the test on an error.
func (c *StoreClient) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// WantFailure checks that err is an error of exactly the given kind: one of
// ErrDuplicate, ErrConflict and ErrUnavailable, or nil for none of them.
func WantFailure(t testing.TB, err, kind error) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one of kind %v", kind)
	}
	for _, k := range []error{driver.ErrDuplicate, driver.ErrConflict, driver.ErrUnavailable} {
		if errors.Is(err, k) != errors.Is(kind, k) {
			t.Fatalf("got %q, want an error of kind %v", err, kind)
		}
	}
}

// wantEqual fails the test unless got equals want. A nil slice or map equals an empty one.
func (c *StoreClient) wantEqual(what string, got, want any) {
	c.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// wantResult is wantEqual for the result of a call that must not fail.
func (c *StoreClient) wantResult(what string, got any, err error, want any) {
	c.t.Helper()
	c.Must(err)
	c.wantEqual(what, got, want)
}

// together makes n calls at once.
func together(n int, call func(i int) error) error {
	var calls errgroup.Group
	for i := range n {
		calls.Go(func() error { return call(i) })
	}
	return calls.Wait()
}

// wantOneWinner has n rivals try at once, and returns the only one that may win.
func (c *StoreClient) wantOneWinner(n int, try func(rival int) (won bool, err error)) int {
	c.t.Helper()
	won := make([]bool, n)
	c.Must(together(n, func(i int) (err error) {
		won[i], err = try(i)
		return err
	}))
	winner := slices.Index(won, true)
	if winner < 0 || slices.Contains(won[winner+1:], true) {
		c.t.Fatalf("the rivals that won are %v, want exactly one", won)
	}
	return winner
}

// Exec runs a statement whose parameters are written "?".
func (c *StoreClient) Exec(on driver.Querier, statement string, args ...any) {
	c.t.Helper()
	_, err := on.ExecContext(c.Ctx, on.Rebind(statement), args...)
	c.Must(err)
}

// Borrow begins a transaction and lends it.
func (c *StoreClient) Borrow() (driver.Tx, driver.Loan) {
	tx := c.Begin(time.Time{})
	return tx, tx.Lend(c.Ctx)
}

// Add inserts an item.
func (c *StoreClient) Add(on driver.Querier, id int) error {
	_, err := on.ExecContext(c.Ctx, on.Rebind("INSERT INTO items (id) VALUES (?)"), id)
	return err
}

// Stage inserts an item and commits it with the changes.
func (c *StoreClient) Stage(item int, changes driver.Changes, more bool) error {
	tx, loan := c.Borrow()
	_ = c.Add(loan, item) // End reports it
	if err := loan.End(); err != nil {
		tx.Rollback()
		return err
	}
	return tx.Commit(c.Ctx, changes, more)
}

// Write commits changes alone.
func (c *StoreClient) Write(changes driver.Changes) error {
	return c.Begin(time.Time{}).Commit(c.Ctx, changes, false)
}

// WantItems checks the ids of the committed items.
func (c *StoreClient) WantItems(want ...int) {
	c.t.Helper()
	var got []int
	c.Must(c.DB().SelectContext(c.Ctx, &got, "SELECT id FROM items ORDER BY id"))
	c.wantEqual("the items", got, want)
}

// WantSeen checks whether the inbox holds a key.
func (c *StoreClient) WantSeen(key driver.InboxKey, want bool) {
	c.t.Helper()
	got, err := c.Seen(c.Ctx, key)
	c.wantResult("whether the inbox holds the key", got, err, want)
}

// ClaimAt claims rows of the fabric of StoreChanges, for a minute more each time.
func (c *StoreClient) ClaimAt(sinceEpoch time.Duration) []driver.OutboxRow {
	c.t.Helper()
	rows, err := c.Claim(c.Ctx, storeFabric, driver.Selection{}, StoreEpoch.Add(sinceEpoch), storeLease)
	c.Must(err)
	return rows
}

// wantClaim checks the rows that ClaimAt returns.
func (c *StoreClient) wantClaim(sinceEpoch time.Duration, want ...driver.OutboxRow) {
	c.t.Helper()
	c.wantEqual("the claimed rows", c.ClaimAt(sinceEpoch), want)
}

const storeFabric = "mats."

func storeLease(claims int) time.Duration { return time.Duration(claims+1) * time.Minute }

// StoreChanges makes new inbox keys, and outbox rows with bodies of 600 bytes.
func StoreChanges(keys, rows int) driver.Changes {
	changes := driver.Changes{At: StoreEpoch}
	for range keys {
		changes.Inbox = append(changes.Inbox, driver.InboxKey{Stage: "mats.Order.place", MessageID: uuid.Must(uuid.NewV7())})
	}
	for range rows {
		id := uuid.Must(uuid.NewV7())
		changes.Outbox = append(changes.Outbox, driver.OutboxRow{
			ID: id, Fabric: storeFabric, Due: StoreEpoch,
			Message: driver.Message{To: driver.Queue{Name: "Stock.reserve"}, ID: id.String(), Body: make([]byte, 600)},
		})
	}
	return changes
}

// storeCount returns 0 to n-1.
func storeCount(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = i
	}
	return ids
}
