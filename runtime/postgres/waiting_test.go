package postgres_test

import (
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestUpgradeLetsStagesPassWhileItWaitsForATransaction(t *testing.T) {
	t.Parallel()
	store := open(t, testserver.Postgres(t))
	db := store.DB()
	for _, file := range []string{"001_create_tables.sql", "002_waits.sql", "003_settings.sql"} {
		script, _ := fs.ReadFile(postgres.Migrations, file)
		db.MustExec(string(script))
	}
	const park = "INSERT INTO mats_waits (id, timer, stage, parts, size, body) VALUES (gen_random_uuid(), gen_random_uuid(), 'A', 0, 0, '')"
	long := db.MustBegin()
	long.MustExec(park)
	migrated := make(chan error, 1)
	go func() { migrated <- driver.StoreOf(store).Migrate(t.Context()) }()
	testserver.Eventually(t, "the upgrade to wait", func() (waits bool) {
		return db.Get(&waits, "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'mats_waits'::regclass AND NOT granted)") == nil && waits
	})
	db.MustExec("SET LOCAL lock_timeout = '20s'; " + park)
	if err := long.Commit(); err != nil {
		t.Fatal(err)
	}
	if err := <-migrated; err != nil {
		t.Fatal(err)
	}
}

// fillWaiting adds n parked flows and n timers, at five stages. Each has its own key and
// trace id, and a hundred are at the endpoint Rare.
func fillWaiting(c *drivertest.StoreClient, n int) {
	const (
		columns = "(id, stage, activity, flow_key, await_key, trace_id, trace_hash, since, due_at"
		values  = "SELECT md5(i::text)::uuid, CASE WHEN i <= 100 THEN 'mats.Rare' ELSE 'mats.Bill:' || i % 4 END, 'sleeping', 'k' || i, 'a' || i, 't' || i, i, 1e6 + i, 2e12 + i"
		series  = " FROM generate_series(1, ?) i"
	)
	c.Exec(c.DB(), "INSERT INTO mats_waits "+columns+", timer, size, parts, body) "+values+", md5('')::uuid, 0, 0, repeat('x', 300)::bytea"+series, n)
	c.Exec(c.DB(), "INSERT INTO mats_timers "+columns+") "+values+series, n)
	c.Exec(c.DB(), "INSERT INTO mats_outbox SELECT id, due_at, 0, 0, 'mats.', 'q', '', '', '' FROM mats_timers")
	c.Exec(c.DB(), "VACUUM ANALYZE")
}

// BenchmarkWaiting shows that looking at what waits takes no longer with a million than with a thousand.
func BenchmarkWaiting(b *testing.B) {
	for _, n := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			c := drivertest.UseStore(b, open(b, testserver.Postgres(b)))
			fillWaiting(c, n)
			sought, info := drivertest.StoreChanges(0, 1), driver.WaitInfo{Stage: "mats.Rare", TraceID: "sought", Since: drivertest.StoreEpoch}
			sought.Outbox[0].Listed = &info
			c.Must(c.Write(sought))
			wait := driver.Wait{ID: uuid.New(), WaitInfo: info, Body: []byte("flow")}
			c.Must(c.Park(c.Ctx, c.DB(), wait))

			measure := func(name string, find func() (found bool, err error)) {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						if found, err := find(); !found || err != nil {
							b.Fatalf("found nothing (%v)", err)
						}
					}
				})
			}
			measure("read", func() (bool, error) {
				info, err := c.ReadWait(c.Ctx, c.DB(), wait.ID)
				return info != nil, err
			})
			measure("count", func() (bool, error) {
				counts, err := c.CountWaits(c.Ctx, "mats.", 10_000)
				return len(counts) > 0, err
			})
			for _, q := range []struct {
				name string
				driver.WaitQuery
			}{
				{"all", driver.WaitQuery{}},
				{"middle", driver.WaitQuery{After: driver.Cursor{Millis: int64(1e6 + n/2)}}},
				{"endpoint", driver.WaitQuery{Endpoint: "Rare"}},
				{"key", driver.WaitQuery{Key: "k500"}},
				{"trace", driver.WaitQuery{TraceID: "sought"}},
			} {
				q.Prefix, q.Limit = "mats.", 50
				measure("waits/"+q.name, func() (bool, error) {
					page, err := c.ListWaits(c.Ctx, q.WaitQuery)
					return len(page.Entries) > 0, err
				})
				if q.After.Millis > 0 {
					q.After.Millis = int64(2e12 + n/2)
				}
				measure("timers/"+q.name, func() (bool, error) {
					page, err := c.ListTimers(c.Ctx, q.WaitQuery, time.UnixMilli(0))
					return len(page.Entries) > 0, err
				})
			}
		})
	}
}
