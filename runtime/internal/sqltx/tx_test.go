package sqltx

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

// plainCommitter adds a row to the table "keys" in each commit.
type plainCommitter struct{ Committer } // nil, for Steps

func (plainCommitter) Record(ctx context.Context, conn *sqlx.Conn, _ driver.Changes) error {
	_, err := conn.ExecContext(ctx, "INSERT INTO keys VALUES (1)")
	return err
}

func (c plainCommitter) Commit(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, _ bool) error {
	if err := c.Record(ctx, sess.Conn, changes); err != nil {
		return err
	}
	if err := sess.Exec(ctx, "COMMIT"); err != nil {
		return AtCommit(err)
	}
	sess.Began = time.Time{}
	return nil
}

func newManager(t *testing.T) *Manager {
	db := sqlx.MustOpen("sqlite", filepath.Join(t.TempDir(), "test.db"))
	t.Cleanup(func() { db.Close() })
	db.MustExec("CREATE TABLE keys (id INT); CREATE TABLE items (id INT PRIMARY KEY)")
	pool := sqlpool.New(db, sqlpool.Dialect{SingleWriter: true, Rollback: []string{"ROLLBACK"}, Classify: func(error) error { return nil }})
	return &Manager{Pool: pool, Dialect: Dialect{Begin: "BEGIN", BeginOwn: []string{"BEGIN"}}, Committer: plainCommitter{}}
}

// stage runs statements as a borrower who ignores their errors, and commits.
func stage(t *testing.T, m *Manager, statements ...string) error {
	tx := m.Begin(time.Time{})
	loan := tx.Lend(t.Context())
	for _, statement := range statements {
		_, _ = loan.ExecContext(t.Context(), statement)
	}
	return tx.Commit(t.Context(), driver.Changes{}, false)
}

func wantItems(t *testing.T, m *Manager, want ...int) {
	t.Helper()
	var got []int
	if err := m.Pool.DB.Select(&got, "SELECT id FROM items ORDER BY id"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got the items %v, %v; want %v", got, err, want)
	}
}

func TestFailedStatementSpoilsUntilRollbackToSavepoint(t *testing.T) {
	m := newManager(t)
	const add = "INSERT INTO items VALUES (1)"
	for _, mistake := range []string{add, "COMMIT"} {
		if err := stage(t, m, add, mistake); err == nil {
			t.Errorf("committed after %q", mistake)
		}
		wantItems(t, m)
	}
	if err := stage(t, m, add, "SAVEPOINT a", add, "ROLLBACK TO a"); err != nil {
		t.Error(err)
	}
	wantItems(t, m, 1)
}

func TestStatementsMayRunWhileRowsAreRead(t *testing.T) {
	m, ctx := newManager(t), t.Context()
	tx := m.Begin(time.Time{})
	loan := tx.Lend(ctx)
	rows, err := loan.QueryContext(ctx, "VALUES (1), (2), (3)")
	if err != nil {
		t.Fatal(err)
	}
	insert, err := loan.PrepareContext(ctx, "INSERT INTO items VALUES (?)")
	for id := 0; err == nil && rows.Next(); {
		if err = rows.Scan(&id); err == nil {
			_, err = insert.ExecContext(ctx, id)
		}
	}
	if err := errors.Join(err, rows.Err(), tx.Commit(ctx, driver.Changes{}, false)); err != nil {
		t.Fatal(err)
	}
	if _, err := loan.ExecContext(ctx, "DELETE FROM items"); !errors.Is(err, errLoanEnded) {
		t.Errorf("a statement after the commit: %v", err)
	}
	wantItems(t, m, 1, 2, 3)
}

func TestMissingTableIsTheRuntimesFault(t *testing.T) {
	m := newManager(t)
	m.Pool.DB.MustExec("DROP TABLE keys")
	if err := stage(t, m, "INSERT INTO items VALUES (1)"); !errors.Is(err, driver.ErrRuntimeSQL) {
		t.Errorf("got %v, want ErrRuntimeSQL", err)
	}
	wantItems(t, m)
}

func TestStageThatKeepsBreakingItsCommitIsAtFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newManager(t)
		// The first time, the trouble may just have passed.
		for _, wantConflict := range []bool{true, false} {
			err := stage(t, m, "PRAGMA query_only = 1")
			if err == nil || errors.Is(err, driver.ErrRuntimeSQL) || errors.Is(err, driver.ErrConflict) != wantConflict {
				t.Errorf("got %v, want a conflict: %t", err, wantConflict)
			}
			time.Sleep(time.Second)
		}
		if err := stage(t, m, "INSERT INTO items VALUES (1)"); err != nil {
			t.Errorf("the setting outlasted its stage: %v", err)
		}
	})
}
