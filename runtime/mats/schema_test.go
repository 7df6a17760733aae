package mats_test

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// wantTimerDespite has a stage run a statement, set a timer and park, and then
// checks that the rows are where the node looks for them.
func wantTimerDespite(f *fabric, statement string) {
	f.store.DB().SetMaxOpenConns(1)
	node := f.node()
	noter := hostNoter(node, "T.note")
	top := hostSteps(node, "T.top",
		step("", func(ctx context.Context, flow *textFlow, key string) (mats.Outcome, error) {
			_, err := flow.Tx().ExecContext(ctx, statement)
			outcome, _ := codegen.AwaitOutcome(flow.Stage, "Back", key)
			return outcome, errors.Join(err, noter.Send(ctx, "timer", mats.After(time.Millisecond)))
		}),
		step("Back", func(ctx context.Context, flow *textFlow, text string) (mats.Outcome, error) {
			outcome, _ := codegen.EndOutcome(flow.Stage)
			return outcome, note(ctx, flow.Tx(), text)
		}))
	f.start(node)
	f.check(top.Send(f.ctx, "key"))
	f.wantNotes("timer")
	f.check(codegen.Resume(f.ctx, node, "T.top", "Back", "key", "resumed", nil))
	f.wantNotes("timer", "resumed")
}

func TestStageCannotRedirectTheRuntimesRows(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"a, public", "empty"} {
		t.Run("search_path="+path, func(t *testing.T) {
			t.Parallel()
			dsn := testserver.Postgres(t)
			f := newFabric(t, memory.New(), must(postgres.Open(dsn)))
			f.exec("CREATE SCHEMA a", "CREATE SCHEMA empty")
			f.check(driver.StoreOf(openPostgres(t, dsn+"&search_path=a")).Migrate(f.ctx))
			wantTimerDespite(f, "SET LOCAL search_path = "+path)
		})
	}
	t.Run("USE", func(t *testing.T) {
		t.Parallel()
		other := must(mysql.Open(testserver.MySQL(t)))
		defer other.Close()
		f := newFabric(t, memory.New(), stores["mysql"](t))
		var name string
		f.check(errors.Join(driver.StoreOf(other).Migrate(f.ctx), other.DB().GetContext(f.ctx, &name, "SELECT database()")))
		wantTimerDespite(f, "USE "+name)
	})
	t.Run("temporary table", func(t *testing.T) {
		wantTimerDespite(localFabric(t), "CREATE TEMP TABLE mats_waits (id); CREATE TEMP TABLE mats_outbox (id)")
	})
}

func TestWhichSchemaIsUsed(t *testing.T) {
	t.Parallel()
	released := func(f *fabric) { f.restore("testdata/v2/postgres.sql") }
	byService := func(f *fabric) { f.check(f.store.Migrate(f.ctx)) }
	byHand := func(f *fabric) {
		for _, file := range must(fs.Glob(postgres.Migrations, "*.sql")) {
			f.exec(string(must(fs.ReadFile(postgres.Migrations, file))))
		}
	}
	for name, test := range map[string]struct {
		create       func(*fabric)
		granted, own bool
	}{
		"another service's":             {byService, false, true},
		"another service's, and open":   {byService, true, true},
		"the first release's":           {released, false, true},
		"the first release's, and open": {released, true, false},
		"migrated by hand, and open":    {byHand, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := testserver.Postgres(t)
			f := newFabric(t, memory.New(), must(postgres.Open(dsn)))
			test.create(f)
			role, roleDSN := newRole(t, dsn, "owner")
			f.exec("CREATE SCHEMA AUTHORIZATION "+role, "GRANT ALL ON notes TO "+role, "GRANT CREATE ON SCHEMA public TO "+role)
			if test.granted {
				f.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + role)
			}
			store := openPostgres(t, roleDSN)
			if !test.own && f.count("public.mats_schema WHERE version = -4") == 0 { // Only its owner may alter a table.
				f.wantError(driver.StoreOf(store).Migrate(f.ctx), "004_keys.sql has not been applied", "must be owner of table mats_waits")
				f.exec("ALTER TABLE mats_waits OWNER TO " + role)
			}
			node := f.node(func(config *mats.Config) { config.Store = store })
			noter := hostNoter(node, "T.note")
			f.start(node)
			f.check(noter.Send(f.ctx, "hello"))
			f.wantNotes("hello")
			inPublic := f.count("public.mats_inbox WHERE stage LIKE '%T.note'") == 1
			if ownTables := f.count("pg_tables WHERE schemaname = '" + role + "'"); inPublic == test.own || (ownTables > 0) != test.own {
				t.Errorf("the role's schema has %d tables, and its record is in public: %t", ownTables, inPublic)
			}
		})
	}
}

func TestTablesAreFoundBehindANewSchema(t *testing.T) {
	t.Parallel()
	for name, apart := range map[string]bool{"together": false, "with the waits apart": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const schema = `"mats_ odd?"`
			dsn := testserver.Postgres(t)
			f := newFabric(t, memory.New(), must(postgres.Open(dsn)))
			f.check(f.store.Migrate(f.ctx))
			f.exec("CREATE SCHEMA " + schema)
			if apart {
				f.exec("ALTER TABLE mats_waits SET SCHEMA "+schema, "ALTER TABLE mats_wait_parts SET SCHEMA "+schema)
			}
			f.store = driver.StoreOf(openPostgres(t, dsn+"&search_path="+url.PathEscape(schema+",public")))
			wantTimerDespite(f, "SELECT 1")
			if f.count("public.mats_inbox") == 0 {
				t.Error("the existing tables were not used")
			}
		})
	}
}

func TestInTxTakesOnlyTheNodesDatabase(t *testing.T) {
	t.Parallel()
	// Each returns two pools on one database, and then pools on others.
	for name, open := range map[string]func(*testing.T) []closableStore{
		"sqlite": func(t *testing.T) []closableStore {
			path := filepath.Join(t.TempDir(), "test.db")
			return []closableStore{must(sqlite.Open(path)), must(sqlite.Open(path)), stores["sqlite"](t)}
		},
		"mysql": func(t *testing.T) []closableStore {
			dsn := testserver.MySQL(t)
			return []closableStore{must(mysql.Open(dsn)), must(mysql.Open(dsn)), stores["mysql"](t), stores["sqlite"](t)}
		},
		"postgres": func(t *testing.T) []closableStore {
			dsn, server := testserver.Postgres(t), testserver.OwnPostgres(t)
			twin := must(url.Parse(dsn))
			openPostgres(t, server.URL()).DB().MustExec("CREATE DATABASE " + twin.Path[1:])
			twin.Host = server.Addr()
			return []closableStore{must(postgres.Open(dsn)), must(postgres.Open(dsn + "&search_path=none")), stores["postgres"](t), must(postgres.Open(twin.String()))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pools := open(t)
			f := newFabric(t, memory.New(), pools[0])
			node := f.node()
			noter := hostNoter(node, "T.note")
			f.start(node)
			for i, pool := range pools[1:] {
				defer pool.Close()
				if i > 0 {
					f.check(driver.StoreOf(pool).Migrate(f.ctx))
				}
				tx := must(pool.DB().BeginTxx(f.ctx, nil))
				err := noter.Send(f.ctx, "hello", mats.InTx(tx))
				if i == 0 {
					f.check(err)
				} else {
					f.wantError(err, "the node's")
					f.wantError(codegen.Resume(f.ctx, node, "T.note", "Back", "key", "", []mats.SendOption{mats.InTx(tx)}), "the node's")
				}
				f.check(tx.Commit())
			}
			f.wantNotes("hello")
		})
	}
}
