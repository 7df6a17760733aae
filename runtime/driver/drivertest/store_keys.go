package drivertest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

// storeInEachTx commits work in a loan, and then in a transaction of the application's.
func storeInEachTx(c *StoreClient, work func(context.Context, driver.Querier)) {
	c.Must(c.transact(func(tx driver.Querier) error { work(c.Ctx, tx); return nil }))
	tx, err := c.DB().BeginTxx(c.Ctx, nil)
	c.Must(err)
	work(c.Ctx, tx)
	c.Must(tx.Commit())
}

// storeWant returns a check of a call's results.
func storeWant[T any](t *testing.T, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Fatalf("the result differs (%v):\n%s", err, diff)
		}
	}
}

func (storeSuite) KeepsKeys(t *testing.T, c *StoreClient) {
	storeInEachTx(c, func(ctx context.Context, tx driver.Querier) {
		key := driver.Key{ID: uuid.New(), Wait: uuid.New(), Queue: uuid.New(), Head: 1, Tail: 2, Early: 3}
		absent := driver.Key{ID: key.ID}
		storeWant(t, absent)(c.ReadKey(ctx, tx, key.ID))
		storeWant(t, key)(c.LockKey(ctx, tx, key))
		storeWant(t, key)(c.LockKey(ctx, tx, absent))
		key.Wait, key.Queue, key.Head, key.Tail, key.Early = uuid.Nil, uuid.New(), 1<<40, 1<<41, 0
		c.Must(c.SaveKey(ctx, tx, key))
		storeWant(t, key)(c.ReadKey(ctx, tx, key.ID))
		key.Head = key.Tail
		c.Must(c.SaveKey(ctx, tx, key))
		storeWant(t, absent)(c.ReadKey(ctx, tx, key.ID))
	})
}

// storeRivals runs work in n transactions at once. Each has read before, so that its snapshot is old.
func storeRivals(c *StoreClient, n int, work func(context.Context, driver.Querier) error) {
	var rivals errgroup.Group
	for range n {
		rivals.Go(func() error {
			return c.transact(func(tx driver.Querier) error {
				ctx := c.Ctx
				if _, err := c.ReadKey(ctx, tx, uuid.Nil); err != nil {
					return err
				}
				return work(ctx, tx)
			})
		})
	}
	c.Must(rivals.Wait())
}

func (storeSuite) LocksAKeyForOne(t *testing.T, c *StoreClient) {
	const rivals = 12
	id := uuid.New()
	storeRivals(c, rivals, func(ctx context.Context, tx driver.Querier) error {
		key, err := c.LockKey(ctx, tx, driver.Key{ID: id})
		if err != nil {
			return err
		}
		key.Tail++
		return c.SaveKey(ctx, tx, key)
	})
	storeWant(t, driver.Key{ID: id, Tail: rivals})(c.ReadKey(c.Ctx, c.DB(), id))
}

func (storeSuite) SwapsTheLatest(t *testing.T, c *StoreClient) {
	const rivals = 12
	key := StoreChanges(1, 0).Inbox[0]
	links := make(chan [2]driver.DatedID, rivals)
	storeRivals(c, rivals, func(ctx context.Context, tx driver.Querier) error {
		latest := driver.DatedID{ID: uuid.New(), At: StoreEpoch}
		previous, err := c.SwapLatest(ctx, tx, key, latest)
		links <- [2]driver.DatedID{previous, latest}
		return err
	})
	close(links)
	next := map[driver.DatedID]driver.DatedID{}
	for link := range links {
		next[link[0]] = link[1]
	}
	var last driver.DatedID
	for i := range rivals {
		if last = next[last]; last.ID == uuid.Nil || len(next) != rivals {
			t.Fatalf("the chain ends after %d requests, and has %d links", i, len(next))
		}
	}

	later := driver.DatedID{ID: uuid.New(), At: StoreEpoch.Add(time.Hour)}
	storeWant(t, last)(c.SwapLatest(c.Ctx, c.DB(), key, later))
	storeWant(t, false)(c.Prune(c.Ctx, later.At))
	storeWant(t, later.ID)(c.ReadLatest(c.Ctx, c.DB(), key))
	storeWant(t, later)(c.SwapLatest(c.Ctx, c.DB(), key, later))
	storeWant(t, false)(c.Prune(c.Ctx, later.At.Add(time.Millisecond)))
	storeWant(t, uuid.Nil)(c.ReadLatest(c.Ctx, c.DB(), key))
	storeWant(t, driver.DatedID{})(c.SwapLatest(c.Ctx, c.DB(), key, later))
}

func (storeSuite) Remembers(t *testing.T, c *StoreClient) {
	var key driver.InboxKey
	storeInEachTx(c, func(ctx context.Context, tx driver.Querier) {
		key = StoreChanges(1, 0).Inbox[0]
		storeWant(t, false)(c.SeenIn(ctx, tx, key))
		storeWant(t, true)(c.Remember(ctx, tx, key, StoreEpoch))
		storeWant(t, false)(c.Remember(ctx, tx, key, StoreEpoch))
		storeWant(t, true)(c.SeenIn(ctx, tx, key))
	})
	WantFailure(t, c.Write(driver.Changes{Inbox: []driver.InboxKey{key}, At: StoreEpoch}), driver.ErrDuplicate)
}

func (storeSuite) DescribesWaits(t *testing.T, c *StoreClient) {
	storeInEachTx(c, func(ctx context.Context, tx driver.Querier) {
		wait := driver.Wait{ID: uuid.New(), Body: []byte("parked"), WaitInfo: driver.WaitInfo{
			Stage: "p.A:b", Activity: "awaiting", Key: strings.Repeat("Å", 128), AwaitKey: `'?\ mats_keys `,
			TraceID: strings.Repeat("🙂", 20_000), Since: StoreEpoch, Due: StoreEpoch.Add(time.Hour),
		}}
		storeWant[*driver.WaitInfo](t, nil)(c.ReadWait(ctx, tx, wait.ID))
		c.Must(c.Park(ctx, tx, wait))
		storeWant(t, &wait)(c.LockWait(ctx, tx, wait.ID))
		wait.Activity, wait.Since, wait.Due = "dead", wait.Due, time.Time{}
		c.Must(c.MarkWait(ctx, tx, wait.ID, driver.WaitInfo{Activity: wait.Activity, Since: wait.Since}))
		storeWant(t, &wait.WaitInfo)(c.ReadWait(ctx, tx, wait.ID))
		id := storeParkAsFirstRelease(c, tx, "p.A:b", uuid.Nil)
		storeWant(t, &driver.WaitInfo{Stage: "p.A:b"})(c.ReadWait(ctx, tx, id))
	})
}

// storeParkAsFirstRelease fills only the columns that the first release knows.
func storeParkAsFirstRelease(c *StoreClient, tx driver.Querier, stage string, timer uuid.UUID) uuid.UUID {
	id := uuid.New()
	c.Exec(tx, "INSERT INTO mats_waits (id, timer, stage, parts, size, body) VALUES (?, ?, ?, 0, 0, ?)", id[:], timer[:], stage, []byte("old"))
	return id
}

func (storeSuite) TakesOnlyAFreeKey(t *testing.T, c *StoreClient) {
	request := func(key, after uuid.UUID) driver.FreeKey {
		id, wait := uuid.New(), uuid.New()
		info := driver.WaitInfo{Stage: "p.A.b", Activity: "ready", Key: "k", TraceID: "t", Since: time.UnixMilli(5)}
		return driver.FreeKey{
			Key: driver.Key{ID: key, Wait: wait, Queue: uuid.New()}, Wait: driver.Wait{ID: wait, WaitInfo: info, Body: []byte{0, 0xff}},
			Admitted: driver.InboxKey{Stage: "p.A.b~admitted", MessageID: id}, Handled: driver.InboxKey{Stage: "p.A.b", MessageID: id}, After: after,
		}
	}
	first := request(uuid.New(), uuid.Nil)
	taken, err := c.TakeFreeKey(c.Ctx, first)
	if c.Must(err); !taken {
		t.Skip("the store has no short cut for a free key")
	}
	storeWant(t, first.Key)(c.ReadKey(c.Ctx, c.DB(), first.Key.ID))
	storeWant(t, true)(c.take(first.Wait))
	c.WantSeen(first.Admitted, true)

	handled, repeat := request(uuid.New(), uuid.Nil), request(uuid.New(), uuid.Nil)
	repeat.Admitted = first.Admitted
	c.Must(c.Write(driver.Changes{Inbox: []driver.InboxKey{handled.Handled}}))
	for _, refused := range []driver.FreeKey{request(first.Key.ID, uuid.Nil), request(uuid.New(), uuid.New()), handled, repeat} {
		storeWant(t, false)(c.TakeFreeKey(c.Ctx, refused))
		storeWant(t, false)(c.take(refused.Wait))
	}
	storeWant(t, true)(c.TakeFreeKey(c.Ctx, request(uuid.New(), first.Admitted.MessageID)))
}

func (storeSuite) FreesAKeyOnlyIfNothingWaits(t *testing.T, c *StoreClient) {
	for _, key := range []driver.Key{{}, {Head: 2, Tail: 2}, {Tail: 1}, {Early: 1}} {
		wait := driver.Wait{ID: uuid.New(), Body: []byte{1}}
		key.ID, key.Wait = uuid.New(), wait.ID
		c.Must(c.park(wait))
		idle := key.Head == key.Tail && key.Early == 0
		c.Must(c.transact(func(tx driver.Querier) error {
			storeWant(t, key)(c.LockKey(c.Ctx, tx, key))
			storeWant(t, idle)(c.EndFlow(c.Ctx, tx, &wait, key.ID))
			left, err := c.ReadKey(c.Ctx, tx, key.ID)
			c.wantEqual("whether the key is left", left == key, !idle)
			return err
		}))
		WantFailure(t, c.transact(func(tx driver.Querier) error {
			_, err := c.EndFlow(c.Ctx, tx, &wait, key.ID)
			return err
		}), driver.ErrConflict)
	}
}
