package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// wantNoCommit goes on as a handler that has ignored an error would.
func wantNoCommit(t *testing.T, c *drivertest.StoreClient, tx driver.Tx, loan driver.Loan, kind error) {
	t.Helper()
	_ = c.Add(loan, 99)
	changes := drivertest.StoreChanges(1, 1)
	drivertest.WantFailure(t, tx.Commit(c.Ctx, changes, false), kind)
	c.WantSeen(changes.Inbox[0], false)
}

func TestImplicitCommits(t *testing.T) {
	t.Parallel()
	c := use(t, "")
	c.Exec(c.DB(), "CREATE TABLE other (id INT)")
	c.Exec(c.DB(), "CREATE PROCEDURE commits() COMMIT")
	c.Exec(c.DB(), "CREATE PROCEDURE rolls_back() ROLLBACK")
	c.Exec(c.DB(), "CREATE PROCEDURE toggles() BEGIN SET autocommit = 0; SET autocommit = 1; END")
	for _, statement := range []string{
		"CREATE TABLE more (id INT)", "DROP TABLE missing", "TRUNCATE other", "LOCK TABLES items WRITE",
		"SET autocommit = 0", "CALL commits()", "CALL rolls_back()", "/*! COMMIT */", "CALL toggles()",
	} {
		t.Log(statement)
		tx, loan := c.Borrow()
		c.Must(c.Add(loan, 1))
		_, _ = loan.ExecContext(c.Ctx, statement)
		wantNoCommit(t, c, tx, loan, nil)
		c.WantItems()
	}
	c.Exec(c.DB(), "INSERT INTO items VALUES (1)")
	var autocommit bool
	c.Must(c.DB().Get(&autocommit, "SELECT @@autocommit"))
	if !autocommit {
		t.Error("a connection went back to the pool with autocommit off")
	}
}

func TestSwallowedDeadlock(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{"by the handler": "INSERT INTO items VALUES (2)", "by a procedure": "CALL swallows()"} {
		t.Run(name, func(t *testing.T) {
			c := use(t, "")
			c.Exec(c.DB(), `CREATE PROCEDURE swallows() BEGIN
				DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; INSERT INTO items VALUES (2); END`)
			tx, loan := c.Borrow()
			c.Must(c.Add(loan, 1))
			c.Exec(loan, "SAVEPOINT attempt")
			rival := c.DB().MustBegin()
			rival.MustExec("INSERT INTO items VALUES (2), (3), (4), (5), (6), (7)") // the smaller one loses
			won := make(chan error, 1)
			go func() { won <- c.Add(rival, 1) }()
			_, _ = loan.ExecContext(c.Ctx, statement)
			c.Must(drivertest.Await(t, won))
			c.Must(rival.Rollback())

			if name == "by the handler" {
				_, _ = loan.ExecContext(c.Ctx, "ROLLBACK TO attempt")
			}
			wantNoCommit(t, c, tx, loan, driver.ErrConflict)
			c.WantItems()
		})
	}
}

func TestSwallowedLockTimeout(t *testing.T) {
	t.Parallel()
	c := use(t, "?innodb_lock_wait_timeout=1")
	rival := c.DB().MustBegin()
	c.Must(c.Add(rival, 2))
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	_ = c.Add(loan, 2)
	c.Must(rival.Rollback())
	wantNoCommit(t, c, tx, loan, driver.ErrConflict)
	c.WantItems()
}

func TestSwallowedSnapshotConflict(t *testing.T) {
	t.Parallel()
	var version string
	if use(t, "").DB().Get(&version, "SELECT version()") == nil && !strings.Contains(version, "MariaDB") {
		t.Skip("only MariaDB has snapshot isolation")
	}
	c := use(t, "?innodb_snapshot_isolation=ON")
	c.Must(c.Add(c.DB(), 2))
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 1))
	c.Must(loan.GetContext(c.Ctx, new(int), "SELECT count(*) FROM items"))
	c.Exec(c.DB(), "DELETE FROM items WHERE id = 2")
	_, _ = loan.ExecContext(c.Ctx, "UPDATE items SET id = 3 WHERE id = 2")
	wantNoCommit(t, c, tx, loan, driver.ErrConflict)
	c.WantItems()
}

func TestStatementErrors(t *testing.T) {
	t.Parallel()
	c := use(t, "")
	for number, kind := range map[int]error{1290: driver.ErrUnavailable, 1021: driver.ErrUnavailable, 1062: nil, 1146: nil} {
		tx, loan := c.Borrow()
		_, _ = loan.ExecContext(c.Ctx, fmt.Sprint("SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = ", number))
		wantNoCommit(t, c, tx, loan, kind)
	}
}
