package postgres_test

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// Plans made while the tables are tiny must still suit them when they are huge.
func TestNeverScansGrownTables(t *testing.T) {
	t.Parallel()
	c := use(t)
	c.DB().SetMaxOpenConns(1) // plans and statistics belong to a connection
	c.Exec(c.DB(), `ALTER TABLE mats_inbox SET (autovacuum_enabled = off);
		ALTER TABLE mats_outbox SET (autovacuum_enabled = off); ANALYZE`)
	work := func() {
		changes := drivertest.StoreChanges(1, 1)
		c.Must(c.Write(changes))
		c.WantSeen(changes.Inbox[0], true)
		c.Must(c.Delete(c.Ctx, []uuid.UUID{c.ClaimAt(0)[0].ID}))
		_, err := c.Prune(c.Ctx, drivertest.StoreEpoch.Add(time.Millisecond))
		c.Must(err)
	}
	// rowsRead waits until the statistics show that many deletes from the outbox.
	rowsRead := func(deletes int) (n int) {
		testserver.Eventually(t, "statistics", func() bool {
			var got int
			c.Must(c.DB().QueryRow(`SELECT sum(n_tup_del) FILTER (WHERE relname = 'mats_outbox'),
				sum(seq_tup_read) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) FROM pg_stat_user_tables`).Scan(&got, &n))
			return got == deletes
		})
		return n
	}
	const warmUp, grown = 12, 20_000
	for range warmUp {
		work()
	}
	c.Exec(c.DB(), `INSERT INTO mats_inbox SELECT md5(i::text)::uuid, 'a', 9e12 FROM generate_series(1, ?) i`, grown)
	c.Exec(c.DB(), `INSERT INTO mats_outbox SELECT md5(i::text)::uuid, 9e12, 0, 0, 'mats.', 'q', '', '', '' FROM generate_series(1, ?) i`, grown)
	before := rowsRead(warmUp)
	work()
	if read := rowsRead(warmUp+1) - before; read > grown/10 {
		t.Errorf("one round of work read %d rows", read)
	}
}

func TestHousekeepingPassesLockedRows(t *testing.T) {
	t.Parallel()
	c := use(t)
	locked, free := drivertest.StoreChanges(1, 1), drivertest.StoreChanges(1, 1)
	c.Must(c.Write(locked))
	rival := c.DB().MustBegin()
	rival.MustExec("SELECT FROM mats_inbox, mats_outbox FOR UPDATE")
	c.Must(c.Write(free))

	if rows := c.ClaimAt(0); len(rows) != 1 || rows[0].ID != free.Outbox[0].ID {
		t.Errorf("claimed %v, want only the row that is not locked", rows)
	}
	_, err := c.Prune(c.Ctx, drivertest.StoreEpoch.Add(time.Hour))
	c.Must(err)
	c.WantSeen(locked.Inbox[0], true)
	c.WantSeen(free.Inbox[0], false)
	c.Must(rival.Rollback())
}

func TestKeepsConnectionThatPoolWouldClose(t *testing.T) {
	t.Parallel()
	c := use(t)
	c.DB().SetMaxIdleConns(0)
	var last int
	testserver.Eventually(t, "two transactions on one connection", func() bool {
		previous := last
		tx, loan := c.Borrow()
		c.Must(loan.GetContext(c.Ctx, &last, "SELECT pg_backend_pid()"))
		c.Must(loan.End())
		c.Must(tx.Commit(c.Ctx, drivertest.StoreChanges(1, 0), false))
		return last == previous
	})
	testserver.Eventually(t, "its release", func() bool { return c.DB().Stats().OpenConnections == 0 })
}
