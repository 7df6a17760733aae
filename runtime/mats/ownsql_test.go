package mats_test

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

var oneAttempt = mats.Retry(mats.RetryPolicy{Attempts: 1})

func (f *fabric) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := f.store.DB().ExecContext(f.ctx, statement)
		f.check(err)
	}
}

func openPostgres(t *testing.T, dsn string) *postgres.Store {
	store := must(postgres.Open(dsn))
	t.Cleanup(func() { store.Close() })
	return store
}

// newRole creates a PostgreSQL role, and returns its name and its URL for a database.
func newRole(t *testing.T, dsn, name string) (role, roleDSN string) {
	admin, u := must(postgres.Open(dsn)), must(url.Parse(dsn))
	defer admin.Close()
	role = name + "_" + u.Path[1:]
	must(admin.DB().ExecContext(t.Context(), "CREATE ROLE "+role+" LOGIN"))
	u.User = url.User(role)
	return role, u.String()
}

// wantNoCharge runs a flow that writes and parks while something is broken, and then mends it.
func wantNoCharge(f *fabric, stageSQL, broken string, breakIt, mend func()) {
	node := f.node()
	var runs atomic.Int32
	codegen.HostStages(node, "T.top", noStages{}, []mats.HostOption{oneAttempt},
		step("", func(ctx context.Context, flow *textFlow, text string) (mats.Outcome, error) {
			runs.Add(1)
			_, err := flow.Tx().ExecContext(ctx, stageSQL)
			outcome, _ := codegen.AwaitOutcome(flow.Stage, "Back", text)
			return outcome, errors.Join(err, note(ctx, flow.Tx(), text))
		}),
		step("Back", func(context.Context, *textFlow, string) (mats.Outcome, error) { panic("never resumed") }))
	f.start(node)
	breakIt()
	f.check(codegen.NewEndpoint[string, string](node, "T.top").Send(f.ctx, "hello"))
	charged := func() bool { return strings.Contains(f.logs.String(), "stage failed") }
	f.eventually("the stage runs again", func() bool { return runs.Load() > 3 || charged() })
	if charged() {
		f.Fatal("the message was charged")
	}
	f.eventually("Health and the log tell", func() bool {
		err := node.Health()
		return err != nil && strings.Contains(err.Error(), broken) && strings.Contains(f.logs.String(), broken)
	})
	mend()
	f.wantNotes("hello")
}

func TestMissingTableOfTheRuntimeUsesNoAttempt(t *testing.T) {
	t.Parallel()
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFabric(t, memory.New(), open(t))
			wantNoCharge(f, "DELETE FROM notes", "mats_waits",
				func() { f.exec("ALTER TABLE mats_waits RENAME TO gone") },
				func() { f.exec("ALTER TABLE gone RENAME TO mats_waits") })
		})
	}
}

func TestRevokedGrantUsesNoAttempt(t *testing.T) {
	t.Parallel()
	dsn := testserver.Postgres(t)
	admin := must(postgres.Open(dsn))
	f := newFabric(t, memory.New(), admin)
	f.check(driver.StoreOf(admin).Migrate(f.ctx))
	role, roleDSN := newRole(t, dsn, "service")
	f.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + role)
	f.store = driver.StoreOf(openPostgres(t, roleDSN))
	exec := func(statement string) func() { return func() { admin.DB().MustExec(statement) } }
	// That the stage changes a setting must not make it the culprit.
	wantNoCharge(f, "SET LOCAL application_name = stage", "permission denied",
		exec("REVOKE INSERT ON mats_inbox FROM "+role), exec("GRANT INSERT ON mats_inbox TO "+role))
}

func TestLostPreparedStatementUsesNoAttempt(t *testing.T) {
	t.Parallel()
	f := newFabric(t, memory.New(), stores["postgres"](t))
	f.store.DB().SetMaxOpenConns(1)
	node := f.node()
	noter := hostNoter(node, "T.note", oneAttempt)
	f.start(node)
	f.check(noter.Send(f.ctx, "first"))
	f.wantNotes("first")
	f.exec("DO $$ DECLARE n text; BEGIN FOR n IN SELECT name FROM pg_prepared_statements WHERE statement LIKE 'INSERT%' " +
		"LOOP EXECUTE 'DEALLOCATE ' || n; END LOOP; END $$")
	f.check(noter.Send(f.ctx, "second"))
	f.eventually("it is handled", func() bool { return f.count("notes") == 2 || strings.Contains(f.logs.String(), "stage failed") })
	if f.count("notes") != 2 {
		t.Error("the message was charged")
	}
}

func TestStageThatBreaksItsCommitIsCharged(t *testing.T) {
	t.Parallel()
	dsn := testserver.Postgres(t)
	f := newFabric(t, memory.New(), must(postgres.Open(dsn)))
	role, _ := newRole(t, dsn, "weak")
	node := f.node()
	runner := hostTerminator(node, "T.run", func(ctx context.Context, s *mats.Stage, statement string) error {
		_, err := s.Tx().ExecContext(ctx, statement)
		return err
	}, oneAttempt)
	f.start(node)
	f.exec("CREATE TABLE parts (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)",
		"CREATE FUNCTION weaken() RETURNS void LANGUAGE plpgsql AS 'BEGIN SET LOCAL ROLE "+role+"; END'",
		"CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NEW; END'",
		"CREATE TRIGGER dawdle BEFORE INSERT ON mats_inbox FOR EACH ROW EXECUTE FUNCTION dawdle()")
	for statement, cause := range map[string]string{
		"INSERT INTO parts VALUES (1), (1)": "parts_id_key",
		"SET LOCAL ROLE " + role:            "permission denied",
		"SET LOCAL statement_timeout = 50":  "statement timeout",
		"SELECT weaken()":                   "permission denied",
	} {
		f.check(runner.Send(f.ctx, statement))
		f.wantDead("T.run", "error", "1", cause)
	}
}

func TestGatherUnderStrictIsolationMeetsNoConflict(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"serializable", "repeatable read"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			const branches = 200
			f := newFabric(t, memory.New(), must(postgres.Open(testserver.Postgres(t)+"&default_transaction_isolation="+url.PathEscape(level))))
			var spoiled atomic.Int32
			var top mats.Endpoint[string, string]
			for range 2 {
				node := f.node(longLeases)
				node.Intercept(mats.Interceptor{Complete: func(_ context.Context, c *mats.Completion) {
					if c.Err != nil {
						spoiled.Add(1)
					}
				}})
				hostFunc(node, "T.leaf", shout)
				top = hostSteps(node, "T.top", step("", gathering("Back", "T.leaf")),
					codegen.GatherStep("Back", func(_ noStages, ctx context.Context, flow *textFlow, replies []string) (mats.Outcome, error) {
						var got string
						err := flow.Tx().GetContext(ctx, &got, "SHOW transaction_isolation")
						outcome, _ := codegen.EndOutcome(flow.Stage)
						return outcome, errors.Join(err, note(ctx, flow.Tx(), strconv.Itoa(len(replies))+" "+got))
					}))
				f.start(node)
			}
			want := strconv.Itoa(branches) + " " + level
			f.check(top.Send(f.ctx, strings.Repeat("x ", branches)))
			f.wantNotes(want)
			f.check(top.Send(f.ctx, strings.Repeat("x ", branches), mats.NonPersistent()))
			f.wantNotes(want, want)
			// The first and the last stage may meet the relay over an outbox row.
			if n := spoiled.Load(); n > 4 || strings.Contains(f.logs.String(), "stage failed") {
				t.Errorf("%d runs were rolled back, or an attempt was used", n)
			}
		})
	}
}

func TestMissingInboxStaysInHealthAndUsesNoAttempt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, missingInboxStaysInHealth)
}

func missingInboxStaysInHealth(t *testing.T) {
	f := newFabric(t, memory.New(), stores["sqlite"](t))
	node := f.node()
	noter := hostNoter(node, "T.note", oneAttempt)
	f.start(node)
	f.exec("ALTER TABLE mats_inbox RENAME TO gone")
	f.check(noter.Send(f.ctx, "hello"))
	f.eventually("Health tells", func() bool { return node.Health() != nil })
	// The outbox still works, which must not hide the trouble.
	for range 30 {
		time.Sleep(time.Second)
		f.wantError(node.Health(), "mats_inbox")
	}
	f.exec("ALTER TABLE gone RENAME TO mats_inbox")
	f.wantNotes("hello")
	f.eventually("Health recovers", func() bool { return node.Health() == nil })
}
