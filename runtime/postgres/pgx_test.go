package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

const addItem = "INSERT INTO items VALUES ($1)"

var items = pgx.Identifier{"items"}

// A pgxCall runs one statement to its end, in one of the ways that pgx has.
type pgxCall func(ctx context.Context, tx postgres.PgxTx, sql string, args ...any) error

var pgxCalls = map[string]pgxCall{
	"Exec": func(ctx context.Context, tx postgres.PgxTx, sql string, args ...any) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	},
	"Query": func(ctx context.Context, tx postgres.PgxTx, sql string, args ...any) error {
		rows, _ := tx.Query(ctx, sql, args...)
		rows.Close()
		return rows.Err()
	},
	"QueryRow": func(ctx context.Context, tx postgres.PgxTx, sql string, args ...any) error {
		if err := tx.QueryRow(ctx, sql, args...).Scan(); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return nil
	},
	"SendBatch": func(ctx context.Context, tx postgres.PgxTx, sql string, args ...any) error {
		batch := new(pgx.Batch)
		if sql == "COMMIT" {
			batch.Queue("SELECT 1 -- a comment must not hide the next statement")
		}
		batch.Queue(sql, args...)
		return tx.SendBatch(ctx, batch).Close()
	},
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestPgxIsGuarded(t *testing.T) {
	t.Parallel()
	for name, call := range pgxCalls {
		t.Run(name, func(t *testing.T) {
			c := use(t)
			tx, loan := c.Borrow()
			c.Must(call(c.Ctx, postgres.Pgx(loan), addItem, 1))
			wantError(t, call(c.Ctx, postgres.Pgx(loan), "COMMIT"), "COMMIT is refused")
			wantError(t, tx.Commit(c.Ctx, driver.Changes{}, false), "COMMIT is refused")
			c.WantItems()

			tx, loan = c.Borrow()
			c.Must(call(c.Ctx, postgres.Pgx(loan), addItem, 2))
			if e, _ := errors.AsType[*pgconn.PgError](call(c.Ctx, postgres.Pgx(loan), addItem, 2)); e == nil || e.Code != "23505" {
				t.Errorf("got %v, want the server's own error", e)
			}
			wantError(t, c.Add(loan, 3), "spoiled")
			wantError(t, tx.Commit(c.Ctx, driver.Changes{}, false), "23505")
			c.WantItems()

			tx, loan = c.Borrow()
			c.Must(call(c.Ctx, postgres.Pgx(loan), "SAVEPOINT before"))
			wantError(t, call(c.Ctx, postgres.Pgx(loan), addItem, nil), "23502")
			c.Must(call(c.Ctx, postgres.Pgx(loan), "ROLLBACK TO before"))
			c.Must(call(c.Ctx, postgres.Pgx(loan), "INSERT INTO items VALUES (@id)", pgx.NamedArgs{"id": 4}))
			c.Must(tx.Commit(c.Ctx, driver.Changes{}, false))
			wantError(t, call(c.Ctx, postgres.Pgx(loan), addItem, 5), "used after")
			c.WantItems(4)
		})
	}
}

func TestPgxResultsThatAreLeftOpenEndWithTheLoan(t *testing.T) {
	t.Parallel()
	c := use(t)
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	rows, err := postgres.Pgx(loan).Query(c.Ctx, "SELECT 1 / (3 - n) FROM generate_series(1, $1::int) n", 3)
	if c.Must(err); !rows.Next() {
		t.Fatal(rows.Err())
	}
	wantError(t, tx.Commit(c.Ctx, driver.Changes{}, false), "division by zero")
	wantError(t, rows.Scan(new(int)), "used after")
	c.WantItems()
}

func TestPgxRowsStream(t *testing.T) {
	t.Parallel()
	c := use(t)
	holder, holding := c.Borrow()
	c.Exec(holding, "SELECT pg_advisory_xact_lock(1)")
	// The server cannot make the last row until the first has been read.
	const query = `SELECT repeat('x', 1000), CASE WHEN n = $1 THEN pg_advisory_xact_lock(1)::text END FROM generate_series(1, $1::int) n`
	tx, loan := c.Borrow()
	defer tx.Rollback()
	rows, _ := postgres.Pgx(loan).Query(c.Ctx, query, 5000)
	tag, err := pgx.ForEachRow(rows, []any{nil, nil}, func() error {
		holder.Rollback()
		return nil
	})
	if c.Must(err); tag.RowsAffected() != 5000 {
		t.Errorf("the tag is %q", tag)
	}
}

func TestPgxAndSqlxStatementsNestAndOverlap(t *testing.T) {
	t.Parallel()
	c := use(t)
	tx, loan := c.Borrow()
	var group errgroup.Group
	for _, first := range []int{10, 20} {
		group.Go(func() error {
			rows, _ := postgres.Pgx(loan).Query(c.Ctx, "SELECT n, n::text FROM generate_series($1::int, $1 + 2) n", first)
			for rows.Next() {
				var n, seen int
				var text string
				err := loan.GetContext(c.Ctx, &seen, "SELECT count(*) FROM items WHERE id / 10 = $1", first/10)
				if err = errors.Join(err, rows.Scan(&n, &text), c.Add(loan, n)); err != nil || seen != n-first || text != fmt.Sprint(n) {
					return fmt.Errorf("row %d, %q saw %d items: %w", n, text, seen, err)
				}
			}
			return rows.Err()
		})
	}
	c.Must(group.Wait())
	c.Must(tx.Commit(c.Ctx, driver.Changes{}, false))
	c.WantItems(10, 11, 12, 20, 21, 22)
}

func TestPgxRowsServePgxHelpers(t *testing.T) {
	t.Parallel()
	c := use(t)
	tx, loan := c.Borrow()
	defer tx.Rollback()
	const query = `SELECT '' AS empty, NULL::text AS absent, ARRAY[$1::int, 2] AS list`
	type row struct {
		Empty, Absent *string
		List          []int32
	}
	rows, _ := postgres.Pgx(loan).Query(c.Ctx, query, 1)
	asStruct, err := pgx.CollectExactlyOneRow(rows, pgx.RowToStructByName[row])
	c.Must(err)
	rows, _ = postgres.Pgx(loan).Query(c.Ctx, query, pgx.QueryExecModeSimpleProtocol, 1)
	asMap, err := pgx.CollectOneRow(rows, pgx.RowToMap)
	c.Must(err)
	want := []any{row{Empty: new(""), List: []int32{1, 2}}, map[string]any{"empty": "", "absent": nil, "list": []any{int32(1), int32(2)}}}
	if diff := cmp.Diff(want, []any{asStruct, asMap}); diff != "" {
		t.Error(diff)
	}
	wantError(t, postgres.Pgx(loan).QueryRow(c.Ctx, query, 1).Scan(nil), "has 3 columns")
	wantError(t, postgres.Pgx(loan).QueryRow(c.Ctx, query, 1).Scan(nil, new(string), nil), "col: absent")
	c.Must(loan.End())
}

func TestPgxBatchGivesEachStatementItsResult(t *testing.T) {
	t.Parallel()
	c := use(t)
	tx, loan := c.Borrow()
	var last, count int
	batch := new(pgx.Batch)
	batch.Queue("INSERT INTO items VALUES (1), (2)")
	batch.Queue("SELECT id FROM items")
	batch.Queue("SELECT max(id) FROM items")
	batch.Queue("SELECT count(*) FROM items").QueryRow(func(row pgx.Row) error { return errors.Join(row.Scan(&count), c.Add(loan, 4)) })
	results := postgres.Pgx(loan).SendBatch(c.Ctx, batch)
	tag, err := results.Exec()
	c.Must(err)
	c.Must(c.Add(loan, 3))
	_, err = results.Query() // Its rows are left unread.
	c.Must(errors.Join(err, results.QueryRow().Scan(&last), results.Close()))
	if tag.RowsAffected() != 2 || last != 2 || count != 2 {
		t.Errorf("got the tag %q, the last id %d and the count %d", tag, last, count)
	}
	c.Must(postgres.Pgx(loan).SendBatch(c.Ctx, new(pgx.Batch)).Close())
	c.Must(tx.Commit(c.Ctx, driver.Changes{}, false))
	c.WantItems(1, 2, 3, 4)
}

func TestPgxCopyFrom(t *testing.T) {
	t.Parallel()
	c := use(t)
	tx, loan := c.Borrow()
	rows, _ := postgres.Pgx(loan).Query(c.Ctx, "SELECT generate_series(1, 3)")
	if copied, err := postgres.Pgx(loan).CopyFrom(c.Ctx, items, []string{"id"}, rows); err != nil || copied != 3 {
		t.Errorf("copied %d rows: %v", copied, err)
	}
	c.Must(tx.Commit(c.Ctx, driver.Changes{}, false))

	for cause, source := range map[string]func() ([]any, error){
		"panicked: no": func() ([]any, error) { panic("no") },
		"unreadable":   func() ([]any, error) { return nil, errors.New("unreadable") },
		"during a CopyFrom": func() ([]any, error) { //nolint:unparam // pgx sets the signature.
			_ = c.Add(loan, 9)
			return nil, nil
		},
	} {
		tx, loan = c.Borrow()
		c.Must(c.Add(loan, 4))
		_, err := postgres.Pgx(loan).CopyFrom(c.Ctx, items, []string{"id"}, pgx.CopyFromFunc(source))
		wantError(t, err, cause)
		drivertest.WantFailure(t, tx.Commit(c.Ctx, driver.Changes{}, false), nil)
	}
	tx, loan = c.Borrow()
	defer tx.Rollback()
	_, err := postgres.Pgx(loan).CopyFrom(c.Ctx, items, []string{"id"}, pgx.CopyFromRows([][]any{{4}, nil, {5}}))
	wantError(t, err, "got 0 values")
	c.WantItems(1, 2, 3)
}

func TestPgxOnAnotherDatabaseSaysWhatToDo(t *testing.T) {
	t.Parallel()
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	tx, loan := drivertest.UseStore(t, store).Borrow()
	defer tx.Rollback()
	defer func() { wantError(t, fmt.Errorf("%v", recover()), "matstest.Store") }()
	postgres.Pgx(loan)
}
