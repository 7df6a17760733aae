package mysql_test

import (
	"io/fs"
	"strings"
	"testing"

	sqlmysql "github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/mysql"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func open(t testing.TB, dsn string) *mysql.Store {
	t.Helper()
	store, err := mysql.Open(dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

// use returns a store on a pool as an application would open it.
func use(t *testing.T, parameters string) *drivertest.StoreClient {
	return drivertest.UseStore(t, onOwnPool(t, testserver.MySQL(t)+parameters))
}

func onOwnPool(t *testing.T, dsn string) *mysql.Store {
	db := sqlx.MustOpen("mysql", dsn)
	store := mysql.New(db)
	t.Cleanup(func() {
		store.Close()
		db.Close()
	})
	return store
}

func parse(t *testing.T, dsn string) *sqlmysql.Config {
	config, err := sqlmysql.ParseDSN(dsn)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Store(t, func(t *testing.T) func() driver.Database {
		dsn := testserver.MySQL(t)
		return func() driver.Database { return open(t, dsn) }
	})
}

func TestConformanceOnOddPool(t *testing.T) {
	t.Parallel()
	drivertest.Store(t, func(t *testing.T) func() driver.Database {
		dsn := testserver.MySQL(t) + "?interpolateParams=true&multiStatements=true&clientFoundRows=true&charset=latin1&sql_mode='ANSI'&sql_safe_updates=1"
		return func() driver.Database { return onOwnPool(t, dsn) }
	})
}

func BenchmarkStage(b *testing.B) { drivertest.StoreBenchmark(b, open(b, testserver.MySQL(b))) }

func TestInterruptedMigration(t *testing.T) {
	t.Parallel()
	script, _ := fs.ReadFile(mysql.Migrations, "001_create_tables.sql")
	statements := strings.Split(string(script), ";\n")
	for done := 1; done < len(statements); done++ {
		store := open(t, testserver.MySQL(t))
		for _, statement := range statements[:done] {
			store.DB().MustExec(statement)
		}
		c := drivertest.UseStore(t, store)
		c.Must(c.Stage(1, drivertest.StoreChanges(1, 1), false))
	}
}

func TestLimitedUser(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	dsn := testserver.MySQL(t)
	admin, config := open(t, dsn), parse(t, dsn)
	user := "service_" + config.DBName
	url := "mysql://" + user + ":" + password + "@" + config.Addr + "/" + config.DBName
	store := open(t, url)
	wantRefusal := func(store *mysql.Store) {
		t.Helper()
		err := driver.StoreOf(store).Migrate(t.Context())
		drivertest.WantFailure(t, err, nil)
		if strings.Contains(err.Error(), password) {
			t.Errorf("%q shows the password", err)
		}
	}
	wantRefusal(store) // no such user
	admin.DB().MustExec("CREATE USER " + user + " IDENTIFIED BY '" + password + "'")
	admin.DB().MustExec("GRANT SELECT, INSERT, UPDATE, DELETE ON " + config.DBName + ".* TO " + user)
	wantRefusal(store) // no right to create tables

	c := drivertest.UseStore(t, admin)
	c.Store = driver.StoreOf(store)
	c.Must(c.Migrate(c.Ctx))
	c.Must(c.Stage(1, drivertest.StoreChanges(1, 1), false))
	_, err := c.Prune(c.Ctx, drivertest.StoreEpoch)
	c.Must(err)
	for _, suffix := range []string{"_missing", "?tls=true", "?autocommit=0"} {
		wantRefusal(open(t, url+suffix))
	}
}

func TestLostCommit(t *testing.T) {
	t.Parallel()
	config := parse(t, testserver.MySQL(t))
	proxy, err := testserver.NewProxy(config.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	config.Addr = proxy.Addr()
	c := drivertest.UseStore(t, open(t, config.FormatDSN()))

	changes := drivertest.StoreChanges(1, 1)
	proxy.CutAfter([]byte("ONE PHASE"))
	drivertest.WantFailure(t, c.Stage(1, changes, true), driver.ErrUnavailable)
	drivertest.WantFailure(t, c.Write(changes), driver.ErrDuplicate)

	proxy.CutAfter([]byte("XA END"))
	drivertest.WantFailure(t, c.Stage(2, driver.Changes{}, true), driver.ErrUnavailable)
	c.WantItems(1)
	c.Must(c.Stage(2, driver.Changes{}, true)) // no lock was left behind
}

func TestServerRestart(t *testing.T) {
	t.Parallel()
	server := testserver.OwnMySQL(t)
	c := drivertest.UseStore(t, open(t, server.DSN()))
	c.Must(c.Stage(1, drivertest.StoreChanges(1, 1), true))
	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 2))
	c.Must(server.Kill())
	drivertest.WantFailure(t, tx.Commit(c.Ctx, driver.Changes{}, false), driver.ErrUnavailable)
	drivertest.WantFailure(t, c.Migrate(c.Ctx), driver.ErrUnavailable)
	c.Must(server.Restart(c.Ctx))
	c.WantItems(1)
	c.Must(c.Stage(2, driver.Changes{}, false))
}
