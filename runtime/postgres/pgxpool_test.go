package postgres_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func fromPool(t testing.TB, dsn string, size int32, tracer ...pgx.QueryTracer) (*pgxpool.Pool, *postgres.Store) {
	t.Helper()
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		t.Fatal(err)
	}
	if config.MaxConns = size; len(tracer) > 0 {
		config.ConnConfig.Tracer = tracer[0]
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	store := postgres.FromPool(pool)
	t.Cleanup(func() {
		store.Close()
		pool.Close() // It would wait for a connection that the store has kept.
	})
	return pool, store
}

func TestConformanceOnAPgxPool(t *testing.T) {
	t.Parallel()
	drivertest.Store(t, func(t *testing.T) func() driver.Database {
		dsn := testserver.Postgres(t)
		return func() driver.Database {
			_, store := fromPool(t, dsn, 16)
			return store
		}
	})
}

func TestPgxPoolIsSharedWithTheApplication(t *testing.T) {
	t.Parallel()
	pool, store := fromPool(t, testserver.Postgres(t), 2)
	c := drivertest.UseStore(t, store)
	c.Must(c.Stage(1, drivertest.StoreChanges(1, 1), false))
	if held := pool.Stat().AcquiredConns(); held != 0 {
		t.Errorf("an idle store holds %d connections", held)
	}

	first, err := pool.Acquire(c.Ctx)
	c.Must(err)
	second, err := pool.Acquire(c.Ctx)
	c.Must(err)
	impatient, cancel := context.WithTimeout(c.Ctx, 50*time.Millisecond)
	defer cancel()
	tx := c.Begin(time.Now())
	drivertest.WantFailure(t, tx.Acquire(impatient), driver.ErrConflict) // A busy pool is no outage.
	tx.Rollback()
	first.Release()
	second.Release()

	c.Must(errors.Join(store.Close(), pool.Ping(c.Ctx)))
}

func TestPgxPoolDoesNotGetBackAConnectionThatIsUseless(t *testing.T) {
	t.Parallel()
	_, store := fromPool(t, testserver.Postgres(t), 1)
	c := drivertest.UseStore(t, store)
	c.Exec(c.DB(), "SET default_transaction_read_only = on") // as on a primary that has been demoted
	drivertest.WantFailure(t, c.Write(drivertest.StoreChanges(1, 0)), driver.ErrUnavailable)
	c.Must(c.Stage(1, drivertest.StoreChanges(1, 0), false))
}

// An itemTracer counts the statements that add an item.
type itemTracer struct{ atomic.Int64 }

func (c *itemTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if data.SQL == addItem {
		c.Add(1)
	}
	return ctx
}

func (*itemTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestPoolsTracerSeesAStagesFirstStatement(t *testing.T) {
	t.Parallel()
	var tracer itemTracer
	_, store := fromPool(t, testserver.Postgres(t), 4, &tracer)
	c := drivertest.UseStore(t, store)
	for _, name := range []string{"Exec", "Query"} {
		tx, loan := c.Borrow()
		c.Must(pgxCalls[name](c.Ctx, postgres.Pgx(loan), addItem, 1))
		tx.Rollback()
	}
	if c.WantItems(); tracer.Load() != 2 {
		t.Errorf("it saw %d of 2", tracer.Load())
	}
}
