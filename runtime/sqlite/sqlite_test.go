package sqlite_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	modernc "modernc.org/sqlite"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func open(t testing.TB, path string) *sqlite.Store {
	t.Helper()
	store, err := sqlite.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "test.db") }

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Store(t, func(t *testing.T) func() driver.Database {
		path := newPath(t)
		return func() driver.Database { return open(t, path) }
	})
}

func BenchmarkStage(b *testing.B) { drivertest.StoreBenchmark(b, open(b, newPath(b))) }

func TestOddPathAndSettings(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "a b?mode=memory#%41&ø.db")
	c := drivertest.UseStore(t, open(t, path))
	_, err := os.Stat(path)
	c.Must(err)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "foreign_keys": "1", "busy_timeout": "10000"} {
		var got string
		if err := c.DB().Get(&got, "PRAGMA "+pragma); err != nil || got != want {
			t.Errorf("%s is %q, %v; want %q", pragma, got, err, want)
		}
	}
}

func TestBadPaths(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"", ":memory:", "file::memory:", "a\x00b", filepath.Join(t.TempDir(), "missing", "a.db")} {
		if _, err := sqlite.Open(path); err == nil {
			t.Errorf("opened %q", path)
		}
	}
	drivertest.WantFailure(t, driver.StoreOf(open(t, t.TempDir())).Migrate(t.Context()), nil)
}

func TestTransactionEndedUnseen(t *testing.T) {
	t.Parallel()
	c := drivertest.UseStore(t, open(t, newPath(t)))
	tx, loan := c.Borrow()
	c.Exec(loan, `SELECT 1 AS ["]; ROLLBACK`) // the loan does not know this way of quoting
	c.Must(loan.End())
	changes := drivertest.StoreChanges(1, 0)
	if err := tx.Commit(c.Ctx, changes, false); !errors.Is(err, sqltx.ErrTxEnded) {
		t.Fatalf("got %v, want ErrTxEnded", err)
	}
	c.WantSeen(changes.Inbox[0], false)
}

func TestImplicitRollback(t *testing.T) {
	t.Parallel()
	c := drivertest.UseStore(t, open(t, newPath(t)))
	tx, loan := c.Borrow()
	c.Exec(loan, "SAVEPOINT a")
	_, err := loan.ExecContext(c.Ctx, "INSERT OR ROLLBACK INTO items VALUES (1), (1)")
	if _, ok := errors.AsType[*modernc.Error](err); !ok {
		t.Errorf("got %v, want the driver's error", err)
	}
	_, err = loan.ExecContext(c.Ctx, "ROLLBACK TO a")
	drivertest.WantFailure(t, err, nil)
	drivertest.WantFailure(t, c.Add(loan, 2), nil)
	drivertest.WantFailure(t, loan.End(), nil)
	drivertest.WantFailure(t, tx.Commit(c.Ctx, drivertest.StoreChanges(1, 0), false), nil)
	c.WantItems()
}

func TestDeferredConstraint(t *testing.T) {
	t.Parallel()
	c := drivertest.UseStore(t, open(t, newPath(t)))
	c.Exec(c.DB(), "CREATE TABLE parts (item BIGINT REFERENCES items DEFERRABLE INITIALLY DEFERRED)")
	tx, loan := c.Borrow()
	c.Exec(loan, "INSERT INTO parts VALUES (7)")
	c.Must(loan.End())
	drivertest.WantFailure(t, tx.Commit(c.Ctx, drivertest.StoreChanges(1, 0), false), nil)
	c.Must(c.Stage(1, driver.Changes{}, false))
}

func TestBusyAndFull(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	c := drivertest.UseStore(t, open(t, path))
	c.DB().SetMaxOpenConns(1) // the pragmas hold for one connection
	c.Exec(c.DB(), "PRAGMA busy_timeout = 0")
	rival := open(t, path).DB().MustBegin()
	drivertest.WantFailure(t, c.Stage(1, driver.Changes{}, false), driver.ErrConflict)
	c.Must(rival.Rollback())

	c.Exec(c.DB(), "PRAGMA max_page_count = 1")
	drivertest.WantFailure(t, c.Stage(1, drivertest.StoreChanges(1, 100), false), driver.ErrUnavailable)
	c.WantItems()
}
