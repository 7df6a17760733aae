package mysql_test

import (
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// Only MySQL, from 8.0.29, has to be asked for this; `make test-mysql8` runs it there.
func TestStageMayUseTemporaryTables(t *testing.T) {
	t.Parallel()
	dsn := testserver.MySQL(t)
	config := parse(t, dsn)
	config.User = "plain_" + config.DBName
	admin := open(t, dsn)
	admin.DB().MustExec("CREATE USER " + config.User + "@'127.0.0.1'")
	admin.DB().MustExec("GRANT ALL ON " + config.DBName + ".* TO " + config.User + "@'127.0.0.1'")

	for _, c := range []*drivertest.StoreClient{drivertest.UseStore(t, open(t, config.FormatDSN())), use(t, "")} {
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
