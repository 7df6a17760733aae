package drivertest

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	storeSelect = "SELECT id FROM items ORDER BY id"
	// storeFailsLate overflows on the item 2, after it has returned the item 1.
	storeFailsLate = "SELECT abs(-9223372036854775806 - id) FROM items"
)

// storeEndless returns a query that runs until it is cancelled.
func storeEndless(c *StoreClient) string {
	if c.DB().DriverName() == "mysql" { // which limits recursion
		return `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
			SELECT max(a.i + b.i + c.i + d.i + e.i) FROM n a, n b, n c, n d, n e`
	}
	return "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
}

// storeCommit ends a loan that must be sound, and commits.
func storeCommit(c *StoreClient, tx driver.Tx, loan driver.Loan) {
	c.t.Helper()
	c.Must(loan.End())
	c.Must(tx.Commit(c.Ctx, StoreChanges(1, 0), false))
}

func (storeSuite) LoanQueries(t *testing.T, c *StoreClient) {
	type item struct{ ID int }
	tx, loan := c.Borrow()
	_, err := loan.NamedExecContext(c.Ctx, "INSERT INTO items (id) VALUES (:id)", []item{{1}, {2}})
	c.Must(err)
	insert, err := loan.PrepareContext(c.Ctx, loan.Rebind("INSERT INTO items (id) VALUES (?)"))
	c.Must(err)
	c.WantItems()

	var one item
	if err := loan.GetContext(c.Ctx, &one, "SELECT id FROM items WHERE id = 9"); !errors.Is(err, sql.ErrNoRows) {
		t.Fatalf("got %v, want sql.ErrNoRows", err)
	}

	// Other statements may run while rows are being read.
	rows, err := loan.QueryxContext(c.Ctx, storeSelect)
	c.Must(err)
	if types, err := rows.ColumnTypes(); err != nil || types[0].DatabaseTypeName() == "" {
		t.Errorf("the column has no type: %v", err)
	}
	for rows.Next() {
		c.Must(rows.StructScan(&one))
		_, err := insert.ExecContext(c.Ctx, 10*one.ID)
		c.Must(err)
	}
	c.Must(rows.Err())

	var all []item
	c.Must(loan.SelectContext(c.Ctx, &all, storeSelect))
	c.wantEqual("the selected items", all, []item{{1}, {2}, {10}, {20}})
	storeCommit(c, tx, loan)
	c.WantItems(1, 2, 10, 20)
}

func (storeSuite) LoanIsSpoiled(t *testing.T, c *StoreClient) {
	cancelled, cancel := context.WithCancel(c.Ctx)
	cancel()
	// Each ignores its error.
	exec := func(statement string) func(driver.Loan) {
		return func(l driver.Loan) { _, _ = l.ExecContext(c.Ctx, statement) }
	}
	prepared := func(ctx context.Context, statement string) func(driver.Loan) {
		return func(l driver.Loan) {
			if stmt, err := l.PrepareContext(c.Ctx, statement); err == nil {
				_, _ = stmt.ExecContext(ctx)
			}
		}
	}
	for name, mistake := range map[string]func(driver.Loan){
		"constraint":         exec("INSERT INTO items (id) VALUES (1)"),
		"syntax":             exec("SELEKT"),
		"commit":             exec("/* done */ commit"),
		"rollback":           exec("ROLLBACK"),
		"second statement":   exec("SELECT 1; COMMIT; BEGIN"),
		"prepared":           prepared(c.Ctx, "INSERT INTO items (id) VALUES (1)"),
		"prepared commit":    prepared(c.Ctx, "END"),
		"prepared cancelled": prepared(cancelled, storeSelect),
		"cancelled":          func(l driver.Loan) { l.QueryRowContext(cancelled, storeSelect) },
		"row":                func(l driver.Loan) { l.QueryRowxContext(c.Ctx, "SELECT nothing FROM items") },
		"unbound name":       func(l driver.Loan) { _, _ = l.NamedExecContext(c.Ctx, "SELECT :a", struct{}{}) },
		"while reading":      func(l driver.Loan) { _ = l.SelectContext(c.Ctx, new([]int64), storeFailsLate) },
		"in unread rows":     func(l driver.Loan) { _, _ = l.QueryContext(c.Ctx, storeFailsLate) },
	} {
		t.Run(name, func(t *testing.T) {
			tx, loan := c.Borrow()
			if err := errors.Join(c.Add(loan, 1), c.Add(loan, 2)); err != nil {
				t.Error(err)
			}
			mistake(loan)
			later, ended := c.Add(loan, 3), loan.End()
			WantFailure(t, tx.Commit(c.Ctx, StoreChanges(1, 0), true), nil)
			WantFailure(t, later, nil)
			WantFailure(t, ended, nil)
		})
	}
	c.WantItems()
}

func (storeSuite) LoanRecovers(t *testing.T, c *StoreClient) {
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	c.Exec(loan, "SAVEPOINT attempt")
	c.Must(c.Add(loan, 2))
	WantFailure(t, c.Add(loan, 1), nil)
	_, err := loan.ExecContext(c.Ctx, "ROLLBACK TO SAVEPOINT unknown")
	WantFailure(t, err, nil)
	WantFailure(t, loan.End(), nil)

	loan = tx.Lend(c.Ctx)
	WantFailure(t, c.Add(loan, 3), nil)
	c.Exec(loan, "ROLLBACK TO SAVEPOINT attempt")
	c.Must(c.Add(loan, 4))
	storeCommit(c, tx, loan)
	c.WantItems(1, 4)
}

func (storeSuite) LoanEnds(t *testing.T, c *StoreClient) {
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	stmt, err := loan.PrepareContext(c.Ctx, "INSERT INTO items (id) VALUES (2)")
	c.Must(err)
	rows, err := loan.QueryContext(c.Ctx, storeSelect)
	c.Must(err)
	c.Must(loan.End())

	next := tx.Lend(c.Ctx)
	rows.Next()
	_, execErr := stmt.ExecContext(c.Ctx)
	_, prepareErr := loan.PrepareContext(c.Ctx, storeSelect)
	for _, err := range []error{
		rows.Err(), execErr, prepareErr, c.Add(loan, 3),
		loan.QueryRowContext(c.Ctx, storeSelect).Scan(new(int)),
		loan.GetContext(c.Ctx, new(int), storeSelect),
	} {
		WantFailure(t, err, nil)
	}
	storeCommit(c, tx, next)
	c.WantItems(1)
}

func (storeSuite) LoanIsShared(_ *testing.T, c *StoreClient) {
	const goroutines = 20
	tx, loan := c.Borrow()
	c.Must(together(goroutines, func(i int) error {
		var ids []int
		err := errors.Join(c.Add(loan, i), loan.SelectContext(c.Ctx, &ids, storeSelect))
		if err == nil && !slices.Contains(ids, i) {
			return errors.New("a goroutine did not see its own row")
		}
		return err
	}))
	storeCommit(c, tx, loan)
	c.WantItems(storeCount(goroutines)...)
}

func (storeSuite) LoanIsCancelled(t *testing.T, c *StoreClient) {
	for _, byLoan := range []bool{false, true} {
		ctx, cancel := context.WithCancel(c.Ctx)
		loanCtx, statementCtx := c.Ctx, ctx
		if byLoan {
			loanCtx, statementCtx = ctx, c.Ctx
		}
		tx := c.Begin(time.Time{})
		loan := tx.Lend(loanCtx)
		c.Must(c.Add(loan, 1))
		c.Exec(loan, "SAVEPOINT attempt")
		time.AfterFunc(20*time.Millisecond, cancel)
		err := loan.GetContext(statementCtx, new(int), storeEndless(c))
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
		WantFailure(t, loan.End(), nil)
		tx.Rollback()
	}
	c.Must(c.Stage(2, driver.Changes{}, false))
	c.WantItems(2)
}

// storeValue is an argument that runs a function when the driver reads it.
type storeValue func()

func (v storeValue) Value() (sqldriver.Value, error) {
	v()
	return int64(2), nil
}

func (storeSuite) LoanOutlastsBorrower(t *testing.T, c *StoreClient) {
	ctx, cancel := context.WithCancel(c.Ctx)
	tx := c.Begin(time.Time{})
	loan := tx.Lend(ctx)
	c.Must(c.Add(loan, 1))

	resume, result := make(chan struct{}), make(chan error)
	go func() {
		stuck := storeValue(func() {
			cancel()
			<-resume
		})
		_, err := loan.ExecContext(c.Ctx, loan.Rebind("INSERT INTO items (id) VALUES (?)"), stuck)
		result <- err
	}()
	<-ctx.Done()
	WantFailure(t, loan.End(), nil)
	tx.Rollback()
	close(resume)
	_ = Await(t, result) // whatever it did is rolled back

	c.Must(c.Stage(1, driver.Changes{}, false)) // waits for the lock on item 1
	c.WantItems(1)
}

func (storeSuite) LoanSurvivesPanicValue(t *testing.T, c *StoreClient) {
	query := c.DB().Rebind("SELECT id FROM items WHERE id = ?")
	bomb := storeValue(func() { panic("bad value") })
	for _, use := range []func(driver.Loan){
		func(l driver.Loan) { _, _ = l.ExecContext(c.Ctx, query, bomb) },
		func(l driver.Loan) { _ = l.GetContext(c.Ctx, new(int), query, bomb) },
	} {
		tx, loan := c.Borrow()
		c.Must(c.Add(loan, 1))
		func() {
			defer func() {
				if recover() == nil {
					t.Error("the panic did not reach the borrower")
				}
			}()
			use(loan)
		}()
		_ = loan.End()
		tx.Rollback()
	}
	c.Must(c.Stage(1, driver.Changes{}, false))
	c.WantItems(1)
}
