package sqlpool

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"

	"github.com/matsgen/matsgen/runtime/driver"
)

func newPool(t *testing.T, size int, dialect Dialect) *Pool {
	db := sqlx.MustOpen("sqlite", filepath.Join(t.TempDir(), "test.db"))
	db.SetMaxOpenConns(size)
	dialect.Rollback, dialect.Classify = []string{"ROLLBACK"}, func(error) error { return nil }
	p := New(db, dialect)
	t.Cleanup(func() {
		p.Close()
		db.Close()
	})
	return p
}

func acquire(t *testing.T, p *Pool) *Session {
	t.Helper()
	sess, err := p.Acquire(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	return sess
}

func statement(text string) Work {
	return func(ctx context.Context, conn *sqlx.Conn) error {
		_, err := conn.ExecContext(ctx, text)
		return err
	}
}

func TestTransactionsLeaveOneConnectionFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, Dialect{})
		defer acquire(t, p).Release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := p.Read(ctx, statement("SELECT 1")); err != nil {
			t.Errorf("a read beside the transaction: %v", err)
		}
		if _, err := p.Acquire(ctx, false); !errors.Is(err, driver.ErrNotBegun) || errors.Is(err, driver.ErrUnavailable) {
			t.Errorf("got %v, want an error that says that nothing was begun, and no outage", err)
		}
	})
}

func TestWaitingForAConnectionIsNoTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, Dialect{})
		time.AfterFunc(time.Hour, acquire(t, p).Release)
		ctx, cancel := driver.WithTimeLimit(t.Context(), time.Second)
		defer cancel()
		if err := p.Read(ctx, statement("SELECT 1")); err != nil {
			t.Error(err)
		}
	})
}

func init() {
	// held() stands for a pooler that holds a statement back.
	sqlite.MustRegisterScalarFunction("held", 0, func(*sqlite.FunctionContext, []sqldriver.Value) (sqldriver.Value, error) {
		time.Sleep(time.Minute)
		return nil, nil
	})
}

func TestWaitingAtAPoolerIsNoTimeout(t *testing.T) {
	const held = "SELECT held()"
	for name, call := range map[string]func(context.Context, *Pool) error{
		"Read": func(ctx context.Context, p *Pool) error { return p.Read(ctx, statement(held)) },
		"Write": func(ctx context.Context, p *Pool) error {
			return p.Write(ctx, []string{held, "BEGIN"}, statement("SELECT 1"), "COMMIT")
		},
		"Begin": func(ctx context.Context, p *Pool) error {
			sess, err := p.Acquire(ctx, false)
			if err != nil {
				return err
			}
			defer sess.Release()
			return sess.Begin(ctx, held+"; BEGIN")
		},
	} {
		for _, pooled := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				p := newPool(t, 1, Dialect{})
				p.Route.Store(&Route{Pooled: pooled})
				ctx, cancel := driver.WithTimeLimit(t.Context(), time.Second)
				defer cancel()
				if err := errors.Join(call(ctx, p), ctx.Err()); (err == nil) != pooled {
					t.Errorf("%s, pooled %t: got %v", name, pooled, err)
				}
			})
		}
	}
}

func TestOpenTransactionIsKeptBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, Dialect{})
		sess := acquire(t, p)
		if err := sess.Begin(t.Context(), "BEGIN"); err != nil {
			t.Fatal(err)
		}
		sess.Release()
		if next := acquire(t, p); next != sess || !next.InTx() {
			t.Fatal("the next user did not get the open transaction")
		}
		sess.Release()
		time.Sleep(2 * keepBegun)
		if p.DB.Stats().InUse != 0 || sess.InTx() {
			t.Error("the unused transaction is still open")
		}
	})
}

func TestDroppedSessionIsNotPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, Dialect{})
		sess := acquire(t, p)
		if err := sess.Begin(t.Context(), "BEGUN"); !errors.Is(err, driver.ErrNotBegun) || !sess.Dropped() {
			t.Fatalf("got %v, want ErrNotBegun and a dropped connection", err)
		}
		time.AfterFunc(time.Second, sess.Release)
		next := acquire(t, p)
		defer next.Release()
		if err := next.Exec(t.Context(), "SELECT 1"); err != nil {
			t.Error(err)
		}
	})
}

func TestFailedWriteIsUndone(t *testing.T) {
	p := newPool(t, 1, Dialect{})
	err := p.Write(t.Context(), []string{"BEGIN"}, statement("CREATE TABLE items (id INT); SELEKT"), "COMMIT")
	if !errors.Is(err, driver.ErrRuntimeSQL) {
		t.Errorf("got %v, want ErrRuntimeSQL", err)
	}
	if err := p.DB.Get(new(string), "SELECT name FROM sqlite_schema"); !errors.Is(err, sql.ErrNoRows) {
		t.Errorf("looking for the table: got %v, want no rows", err)
	}
}
