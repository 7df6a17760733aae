package postgres_test

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func open(t testing.TB, dsn string) *postgres.Store {
	t.Helper()
	store, err := postgres.Open(dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func use(t *testing.T) *drivertest.StoreClient {
	return drivertest.UseStore(t, open(t, testserver.Postgres(t)))
}

func parse(t *testing.T, dsn string) *url.URL {
	u, err := url.Parse(dsn)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Store(t, func(t *testing.T) func() driver.Database {
		dsn := testserver.Postgres(t)
		return func() driver.Database { return open(t, dsn) }
	})
}

func BenchmarkStage(b *testing.B) { drivertest.StoreBenchmark(b, open(b, testserver.Postgres(b))) }

func TestMigrationsByHand(t *testing.T) {
	t.Parallel()
	u := parse(t, testserver.Postgres(t))
	admin := open(t, u.String()).DB()
	role := "service_" + u.Path[1:]
	admin.MustExec("REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE " + role + " LOGIN")
	u.User = url.User(role)
	store := open(t, u.String())
	drivertest.WantFailure(t, driver.StoreOf(store).Migrate(t.Context()), nil)

	files, _ := fs.Glob(postgres.Migrations, "*.sql")
	for _, file := range files {
		err := driver.StoreOf(store).Migrate(t.Context())
		if err == nil || !strings.Contains(err.Error(), file+" has not been applied") {
			t.Errorf("got %v, want an error that asks for %s", err, file)
		}
		script, _ := fs.ReadFile(postgres.Migrations, file)
		admin.MustExec(string(script))
		admin.MustExec("GRANT SELECT ON mats_schema TO " + role)
	}
	if err := driver.StoreOf(store).Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestPermanentErrorsHidePassword(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	check := func(err error) {
		t.Helper()
		drivertest.WantFailure(t, err, nil)
		if strings.Contains(err.Error(), password) {
			t.Errorf("%q shows the password", err)
		}
	}
	for _, dsn := range []string{
		"postgres://a:%zz" + password + "@host/db", "port=x password = " + password,
		"postgres://a:x@" + password + "@127.0.0.1/db", `"postgres://a:` + password + `@127.0.0.1/db?sslmode=disable"`,
	} {
		_, err := postgres.Open(dsn)
		check(err)
	}
	u := parse(t, testserver.Postgres(t))
	u.User = url.UserPassword("postgres", password)
	noRole, noDatabase, noTLS := *u, *u, *u
	noRole.User = url.UserPassword("nobody", password)
	noDatabase.Path = "/missing"
	noTLS.RawQuery = "sslmode=require"
	for _, u := range []url.URL{noRole, noDatabase, noTLS} {
		check(driver.StoreOf(open(t, u.String())).Migrate(t.Context()))
	}
}

func TestOtherDriver(t *testing.T) {
	t.Parallel()
	db := sqlx.MustOpen("sqlite", ":memory:")
	defer db.Close()
	err := driver.StoreOf(postgres.New(db)).Migrate(t.Context())
	drivertest.WantFailure(t, err, nil)
	if !strings.Contains(err.Error(), "pgx") {
		t.Errorf("%q does not name the driver to use", err)
	}
}

func TestOwnPool(t *testing.T) {
	t.Parallel()
	// This mode, without prepared statements, is what some poolers need.
	db := sqlx.MustOpen("pgx", testserver.Postgres(t)+"&default_query_exec_mode=simple_protocol")
	defer db.Close()
	store := postgres.New(db)
	c := drivertest.UseStore(t, store)
	for n := 1; n <= 2; n++ {
		changes := drivertest.StoreChanges(n, n)
		c.Must(c.Stage(n, changes, true))
		drivertest.WantFailure(t, c.Write(changes), driver.ErrDuplicate)
		if got := len(c.ClaimAt(0)); got != n {
			t.Errorf("claimed %d rows, want %d", got, n)
		}
	}
	c.Must(store.Close())
	testserver.Eventually(t, "connections to return", func() bool { return db.Stats().InUse == 0 })
	c.WantItems(1, 2)
}

func TestKeepAlive(t *testing.T) {
	t.Parallel()
	dsn := testserver.Postgres(t)
	for option, want := range map[string]string{"": "15", "&tcp_keepalives_idle=99": "99"} {
		var got string
		if err := open(t, dsn+option).DB().Get(&got, "SHOW tcp_keepalives_idle"); err != nil || got != want {
			t.Errorf("with %q: got %q, %v; want %q", option, got, err, want)
		}
	}
}

func TestChainedTransactionStartsClean(t *testing.T) {
	t.Parallel()
	c := use(t)
	for range 5 {
		notBefore := time.Now()
		for _, notBefore := range []time.Time{notBefore, {}} { // restarted, then taken as it is
			tx := c.Begin(notBefore)
			loan := tx.Lend(c.Ctx)
			c.Exec(loan, "SET TRANSACTION DEFERRABLE") // fails once a query has run
			var got struct {
				Isolation, Name string
				Began           time.Time
			}
			c.Must(loan.GetContext(c.Ctx, &got, `SELECT current_setting('transaction_isolation') AS isolation,
				current_setting('application_name') AS name, now() AS began`))
			if got.Isolation != "read committed" || got.Name == "leak" || got.Began.Before(notBefore.Truncate(time.Microsecond)) {
				t.Fatalf("got %+v, wanted a fresh transaction from %v", got, notBefore)
			}
			c.Must(loan.End())
			c.Must(tx.Commit(c.Ctx, driver.Changes{}, true))

			tx, loan = c.Borrow()
			c.Exec(loan, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SET LOCAL application_name = leak")
			c.Must(loan.End())
			c.Must(tx.Commit(c.Ctx, drivertest.StoreChanges(1, 0), true))
		}
	}
	testserver.Eventually(t, "the unused transaction to end", func() bool {
		var open int
		c.Must(c.DB().Get(&open, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND state = 'idle in transaction'`))
		return open == 0 && c.DB().Stats().InUse == 0
	})
}

func TestStatementErrors(t *testing.T) {
	t.Parallel()
	c := use(t)
	for code, kind := range map[string]error{
		"40001": driver.ErrConflict, "40P01": driver.ErrConflict,
		"25006": driver.ErrUnavailable, "53100": driver.ErrUnavailable, "53300": driver.ErrUnavailable, "57P01": driver.ErrUnavailable,
		"23505": nil, "57014": nil, "08P01": nil,
	} {
		tx, loan := c.Borrow()
		err := loan.GetContext(c.Ctx, new(int), "DO $$ BEGIN RAISE SQLSTATE '"+code+"'; END $$")
		if answer, ok := errors.AsType[*pgconn.PgError](err); !ok || answer.Code != code {
			t.Errorf("got %v, want the driver's error %s", err, code)
		}
		drivertest.WantFailure(t, loan.End(), kind)
		tx.Rollback()
	}
}

func TestCommitErrors(t *testing.T) {
	t.Parallel()
	c := use(t)
	c.Exec(c.DB(), "CREATE TABLE parts (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	for _, statement := range []string{
		"INSERT INTO parts VALUES (1), (1)",
		"/* /* the loan does not know nested comments */ see */ ROLLBACK",
	} {
		tx, loan := c.Borrow()
		c.Exec(loan, statement)
		c.Must(loan.End())
		changes := drivertest.StoreChanges(1, 0)
		drivertest.WantFailure(t, tx.Commit(c.Ctx, changes, true), nil)
		c.WantSeen(changes.Inbox[0], false)
	}
}

func TestLostConnection(t *testing.T) {
	t.Parallel()
	u := parse(t, testserver.Postgres(t))
	proxy, err := testserver.NewProxy(u.Host)
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	u.Host = proxy.Addr()
	c := drivertest.UseStore(t, open(t, u.String()))

	// The commit takes effect although the key is in the last write that gets
	// through, so it needs one round trip.
	changes := drivertest.StoreChanges(1, 1)
	proxy.CutAfter(changes.Inbox[0].MessageID[:])
	drivertest.WantFailure(t, c.Stage(1, changes, true), driver.ErrUnavailable)
	drivertest.WantFailure(t, c.Write(changes), driver.ErrDuplicate)
	c.WantItems(1)

	tx, loan := c.Borrow()
	c.Must(c.Add(loan, 2))
	proxy.Cut()
	drivertest.WantFailure(t, loan.GetContext(c.Ctx, new(int), "SELECT 1"), driver.ErrUnavailable)
	drivertest.WantFailure(t, loan.End(), driver.ErrUnavailable)
	tx.Rollback()

	proxy.Refuse(true)
	drivertest.WantFailure(t, c.Migrate(c.Ctx), driver.ErrUnavailable)
	drivertest.WantFailure(t, c.Stage(3, driver.Changes{}, false), driver.ErrUnavailable)
	proxy.Refuse(false)

	tx, loan = c.Borrow()
	c.Must(c.Add(loan, 4))
	c.Must(loan.End())
	proxy.HalfOpen()
	ctx, cancel := context.WithTimeout(c.Ctx, 50*time.Millisecond)
	defer cancel()
	drivertest.WantFailure(t, tx.Commit(ctx, driver.Changes{}, false), driver.ErrUnavailable)

	c.Must(c.Stage(5, driver.Changes{}, false))
	c.WantItems(1, 5)
}

func TestServerRestart(t *testing.T) {
	t.Parallel()
	server := testserver.OwnPostgres(t)
	c := drivertest.UseStore(t, open(t, server.URL()))
	c.Must(c.Stage(1, drivertest.StoreChanges(1, 1), true))
	c.Must(server.Kill())
	drivertest.WantFailure(t, c.Stage(2, driver.Changes{}, false), driver.ErrUnavailable)
	drivertest.WantFailure(t, driver.StoreOf(open(t, server.URL())).Migrate(c.Ctx), driver.ErrUnavailable)
	c.Must(server.Restart(c.Ctx))
	testserver.Eventually(t, "a commit", func() bool { return c.Stage(3, driver.Changes{}, false) == nil })
	c.WantItems(1, 3)
}
