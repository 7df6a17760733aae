package mats_test

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func openPgxPool(t *testing.T, url string) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), url))
	t.Cleanup(pool.Close)
	return pool
}

// An ownTx begins a transaction of the application's, and returns how to join and to end it.
type ownTx func() (join mats.SendOption, commit, rollback func() error)

// testOwnTx has every kind of send roll back with the application's transaction, and then commit.
func testOwnTx(f *fabric, begin ownTx) {
	node := f.node()
	hostBooker(node, nil)
	noter, trip := hostNoter(node, "T.note"), hostTrip(node, firstWord, nil)
	f.start(node)
	once := func(send func(mats.SendOption) error) {
		f.Helper()
		join, _, rollback := begin()
		f.check(errors.Join(send(join), rollback()))
		if send(join) == nil {
			f.Error("a transaction that has ended was joined")
		}
		join, commit, _ := begin()
		f.check(errors.Join(send(join), commit()))
	}
	once(func(join mats.SendOption) error {
		return errors.Join(noter.Send(f.ctx, "plain", join), noter.Send(f.ctx, "timer", join, mats.After(time.Millisecond)),
			trip.Send(f.ctx, "a awaits", join), trip.Send(f.ctx, "b awaits", join, mats.IdempotencyKey("b")))
	})
	f.awaitStatus(node, "T.trip", "a", mats.Awaiting, 0)
	f.awaitStatus(node, "T.trip", "b", mats.Awaiting, 0)
	once(func(join mats.SendOption) error {
		return errors.Join(codegen.Resume(f.ctx, node, "T.trip", "Approve", "a awaits", "approved", []mats.SendOption{join}),
			codegen.Cancel(f.ctx, node, "T.trip", "b", []mats.SendOption{join}))
	})
	f.wantNoKeyLeft()
	f.wantNotes("plain", "timer", "booked room", "booked room", "approved", "cancelled room#")
}

func TestInTxJoinsATransactionOfDatabaseSQL(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		testOwnTx(f, func() (mats.SendOption, func() error, func() error) {
			tx := must(f.store.DB().BeginTx(f.ctx, nil))
			return mats.InTx(tx), tx.Commit, tx.Rollback
		})
	})
}

func TestInTxJoinsATransactionOfPgx(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"direct", "simple_protocol", "pgbouncer"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			url := testserver.Postgres(t)
			switch route {
			case "simple_protocol":
				url += "&default_query_exec_mode=simple_protocol"
			case "pgbouncer":
				url = testserver.ThroughPgBouncer(t, url, "default_pool_size = 4", "server_round_robin = 1") + "&default_query_exec_mode=cache_describe"
			}
			pool := openPgxPool(t, url)
			f := newFabric(t, memory.New(), postgres.FromPool(pool))
			testOwnTx(f, func() (mats.SendOption, func() error, func() error) {
				tx := must(pool.Begin(f.ctx))
				return postgres.InTx(tx), func() error { return tx.Commit(f.ctx) }, func() error { return tx.Rollback(f.ctx) }
			})
		})
	}
}

func TestInTxRefusesAPgxTransactionOfAnotherDatabase(t *testing.T) {
	f := postgresFabric(t)
	node := f.node()
	noter := hostNoter(node, "T.note")
	f.start(node)
	tx := must(openPgxPool(t, testserver.Postgres(t)).Begin(f.ctx))
	f.wantError(noter.Send(f.ctx, "stranded", postgres.InTx(tx)), "another database")
	f.check(tx.Rollback(f.ctx))
}
