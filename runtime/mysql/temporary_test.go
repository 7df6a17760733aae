package mysql_test

import (
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// Only MySQL, from 8.0.29, has to be asked for this; `make test-mysql8` runs it there.
func TestStageMayUseTemporaryTables(t *testing.T) {
	t.Parallel()
	for _, c := range []*drivertest.StoreClient{drivertest.UseStore(t, open(t, testserver.MySQL(t))), use(t, "")} {
		for item := range 3 {
			tx, loan := c.Borrow()
			c.Exec(loan, "CREATE TEMPORARY TABLE scratch (id BIGINT)")
			c.Exec(loan, "INSERT INTO scratch VALUES (?)", item)
			c.Exec(loan, "INSERT INTO items SELECT id FROM scratch")
			c.Exec(loan, "DROP TEMPORARY TABLE scratch")
			c.Must(tx.Commit(c.Ctx, drivertest.StoreChanges(1, 1), false))
			c.DB().SetMaxIdleConns(item % 2) // so that both new and used connections are tried
		}
		c.WantItems(0, 1, 2)
	}
}

func TestUserWhoMayNotAllowTemporaryTablesIsToldHow(t *testing.T) {
	t.Parallel()
	dsn := testserver.MySQL(t)
	admin, config := open(t, dsn).DB(), parse(t, dsn)
	config.User = "plain_" + config.DBName
	user := config.User + "@'127.0.0.1'"
	admin.MustExec("CREATE USER " + user)
	admin.MustExec("GRANT ALL ON " + config.DBName + ".* TO " + user)
	c := drivertest.UseStore(t, open(t, config.FormatDSN()))
	c.Must(c.Stage(1, drivertest.StoreChanges(1, 1), false))

	create := func() error {
		store := open(t, config.FormatDSN())
		c.Must(driver.StoreOf(store).Migrate(c.Ctx))
		tx := driver.StoreOf(store).Begin(drivertest.StoreEpoch)
		defer tx.Rollback()
		_, err := tx.Lend(c.Ctx).ExecContext(c.Ctx, "CREATE TEMPORARY TABLE scratch (id BIGINT)")
		return err
	}
	if err := create(); err != nil { // MariaDB has nothing to allow
		if !strings.Contains(err.Error(), "grant this user SESSION_VARIABLES_ADMIN") {
			t.Fatalf("%q does not name the remedy", err)
		}
		admin.MustExec("GRANT SESSION_VARIABLES_ADMIN ON *.* TO " + user)
		c.Must(create())
	}
}
