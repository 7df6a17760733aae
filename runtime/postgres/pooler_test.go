package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

func TestConformanceThroughPgBouncer(t *testing.T) {
	t.Parallel()
	drivertest.Store(t, func(t *testing.T) func() driver.Database {
		dsn := testserver.ThroughPgBouncer(t, testserver.Postgres(t), "server_round_robin = 1")
		return func() driver.Database { return open(t, dsn) }
	})
}

func TestWaitingAtPgBouncerIsNoOutage(t *testing.T) {
	t.Parallel()
	c := drivertest.UseStore(t, open(t, testserver.ThroughPgBouncer(t, testserver.Postgres(t), "default_pool_size = 1")))
	holder, held := c.Borrow()
	c.Must(c.Add(held, 1))

	// PgBouncer holds each call back for as long as the holder has its one connection.
	changes := drivertest.StoreChanges(1, 1)
	var calls errgroup.Group
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { return c.Begin(time.Time{}).Commit(ctx, changes, false) },
		func(ctx context.Context) error { _, err := c.Seen(ctx, changes.Inbox[0]); return err },
		func(ctx context.Context) error { _, err := c.Prune(ctx, time.Time{}); return err },
	} {
		ctx, cancel := context.WithCancel(c.Ctx)
		inUse, result := c.DB().Stats().InUse, make(chan error, 1)
		go func() { result <- call(ctx) }()
		testserver.Eventually(t, "the call to connect", func() bool { return c.DB().Stats().InUse > inUse })
		cancel()
		if err := <-result; !errors.Is(err, driver.ErrNotBegun) || errors.Is(err, driver.ErrUnavailable) {
			t.Errorf("got %v, want an error that says that nothing was begun", err)
		}
		calls.Go(func() error { return call(c.Ctx) })
		testserver.Eventually(t, "the call to connect again", func() bool { return c.DB().Stats().InUse > inUse })
	}
	holder.Rollback()
	c.Must(calls.Wait())
}

func TestPgBouncerRefusingAUserIsNoOutage(t *testing.T) {
	t.Parallel()
	u := parse(t, testserver.ThroughPgBouncer(t, testserver.Postgres(t)))
	u.RawQuery += "&user=nobody"
	drivertest.WantFailure(t, open(t, u.String()).Migrate(t.Context()), nil)
}
