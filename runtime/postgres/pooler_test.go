package postgres_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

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

// waitingAt returns how many clients a PgBouncer is holding back.
func waitingAt(t *testing.T, dsn string) (clients int) {
	u := parse(t, dsn)
	u.Path = "/pgbouncer"
	console, err := pgconn.Connect(t.Context(), u.String())
	if err != nil {
		t.Fatal(err)
	}
	defer console.Close(t.Context())
	results, err := console.Exec(t.Context(), "SHOW CLIENTS").ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range results[0].Rows {
		if slices.ContainsFunc(row, func(value []byte) bool { return string(value) == "waiting" }) {
			clients++
		}
	}
	return clients
}

func TestWaitingAtPgBouncerIsNoOutage(t *testing.T) {
	t.Parallel()
	for _, giveUp := range []bool{false, true} {
		dsn := testserver.ThroughPgBouncer(t, testserver.Postgres(t), "default_pool_size = 1", "stats_users = postgres")
		c := drivertest.UseStore(t, open(t, dsn))
		holder, held := c.Borrow()
		c.Must(c.Add(held, 1))

		ctx, cancel := context.WithCancel(c.Ctx)
		changes := drivertest.StoreChanges(1, 1)
		results := make(chan error, 3)
		go func() { results <- c.Begin(time.Time{}).Commit(ctx, changes, false) }()
		go func() { _, err := c.Seen(ctx, changes.Inbox[0]); results <- err }()
		go func() { _, err := c.Prune(ctx, time.Time{}); results <- err }()
		testserver.Eventually(t, "the calls to wait", func() bool { return waitingAt(t, dsn) == cap(results) })
		if giveUp {
			cancel()
		} else {
			holder.Rollback()
		}
		for range cap(results) {
			if err := <-results; !giveUp {
				c.Must(err)
			} else if !errors.Is(err, driver.ErrNotBegun) || errors.Is(err, driver.ErrUnavailable) {
				t.Errorf("got %v, want an error that says that nothing was begun", err)
			}
		}
		cancel()
		holder.Rollback()
	}
}

func TestPgBouncerRefusingAUserIsNoOutage(t *testing.T) {
	t.Parallel()
	u := parse(t, testserver.ThroughPgBouncer(t, testserver.Postgres(t)))
	u.RawQuery += "&user=nobody"
	drivertest.WantFailure(t, driver.StoreOf(open(t, u.String())).Migrate(t.Context()), nil)
}
