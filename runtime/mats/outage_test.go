package mats_test

import (
	"context"
	"errors"
	"net/url"
	"runtime"
	"strings"
	"sync"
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
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// noRetry turns any attempt that is used up into a dead letter, and so a loss.
var noRetry = mats.Retry(mats.RetryPolicy{Attempts: 1})

func behindProxy(t *testing.T, serverURL string) (*testserver.Proxy, string) {
	address := must(url.Parse(serverURL))
	proxy := must(testserver.NewProxy(address.Host))
	t.Cleanup(proxy.Close)
	address.Host = proxy.Addr()
	return proxy, address.String()
}

// proxiedFabric returns a fabric, and a node that reaches it through proxies.
func proxiedFabric(t *testing.T) (f *fabric, node *mats.Node, broker, database *testserver.Proxy) {
	t.Parallel()
	amqpURL, databaseURL := testserver.Rabbit(t).URL(), testserver.Postgres(t)
	f = newFabric(t, rabbit.New(amqpURL), must(postgres.Open(databaseURL)))
	broker, amqpURL = behindProxy(t, amqpURL)
	database, databaseURL = behindProxy(t, databaseURL)
	store := must(postgres.Open(databaseURL))
	t.Cleanup(func() { f.check(store.Close()) })
	return f, f.node(func(c *mats.Config) { c.Broker, c.Store = rabbit.New(amqpURL), store }), broker, database
}

func (f *fabric) wantHealth(node *mats.Node, part string) {
	f.Helper()
	f.eventually("health says "+part, func() bool {
		err := node.Health()
		return part == "ok" && err == nil || err != nil && strings.Contains(err.Error(), part)
	})
}

// wantHarmlessOutage calls begin in the midst of many messages, and end once the node
// has noticed. away is what its health is to name.
func (f *fabric) wantHarmlessOutage(node *mats.Node, away string, begin, end func()) {
	var runs atomic.Int64
	second := hostNoter(node, "T.second", noRetry, throughBroker)
	hostTerminator(node, "T.first", func(ctx context.Context, s *mats.Stage, text string) error {
		err := errors.Join(note(ctx, s.Tx(), text), second.Send(ctx, text))
		if runs.Add(1) == 50 {
			begin()
		}
		return err
	}, noRetry)
	sender := f.node(withoutStore)
	f.start(node, sender)
	f.sendAll(codegen.NewTerminator[string](sender, "T.first"), numbered(200)...)

	f.wantHealth(node, away)
	end()
	f.wantNotes(append(numbered(200), numbered(200)...)...)
	f.wantHealth(node, "ok")
	if lines := strings.Count(f.logs.String(), "\n"); lines > 20 || runs.Load() > 500 {
		f.Errorf("the outage cost %d log lines and %d runs", lines, runs.Load())
	}
}

func TestOutageUsesNoAttemptsAndLogsLittle(t *testing.T) {
	for _, away := range []string{"rabbitmq", "database"} {
		t.Run(away, func(t *testing.T) {
			f, node, broker, database := proxiedFabric(t)
			proxy := map[string]*testserver.Proxy{"rabbitmq": broker, "database": database}[away]
			f.wantHarmlessOutage(node, away, func() {
				proxy.Refuse(true)
				proxy.Cut()
			}, func() {
				f.eventually("the node has tried to connect again", func() bool { return proxy.Refused() >= 3 })
				proxy.Refuse(false)
			})
		})
	}
}

// An absentStore cannot be reached while away is set.
type absentStore struct {
	driver.Store
	away *atomic.Bool
}

func (s absentStore) Begin(notBefore time.Time) driver.Tx {
	return absentTx{s.Store.Begin(notBefore), s.away}
}

func (s absentStore) Seen(ctx context.Context, key driver.InboxKey) (bool, error) {
	if s.away.Load() {
		return false, driver.ErrUnavailable
	}
	return s.Store.Seen(ctx, key)
}

func (s absentStore) AddRuns(ctx context.Context, key driver.InboxKey, delta int, now time.Time) (int, error) {
	if s.away.Load() {
		return 0, driver.ErrUnavailable
	}
	return s.Store.AddRuns(ctx, key, delta, now)
}

type absentTx struct {
	driver.Tx
	away *atomic.Bool
}

func (tx absentTx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if tx.away.Load() {
		tx.Rollback()
		return driver.ErrUnavailable
	}
	return tx.Tx.Commit(ctx, changes, more)
}

func TestLongOutageOfTheDatabaseIsNotHeldAgainstAMessage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFabric(t, memory.New(), stores["sqlite"](t))
		store := absentStore{f.store, new(atomic.Bool)}
		node := f.node(func(c *mats.Config) { c.Store = driver.NewDatabase(store) })
		f.wantHarmlessOutage(node, "database", func() { store.away.Store(true) }, func() {
			time.Sleep(2 * time.Minute) // every pause reaches its cap, and each message fails far more than ten times
			f.wantHealth(node, "database")
			store.away.Store(false)
		})
	})
}

func TestCommitWhoseAnswerIsLostTakesEffectOnce(t *testing.T) {
	f, node, _, database := proxiedFabric(t)
	second := hostNoter(node, "T.second", noRetry)
	var runs atomic.Int64
	first := hostTerminator(node, "T.first", func(ctx context.Context, s *mats.Stage, text string) error {
		err := errors.Join(note(ctx, s.Tx(), "first"), second.Send(ctx, text))
		if runs.Add(1) == 1 {
			database.CutAfter([]byte(text)) // next seen in the outbox row, beside the COMMIT
		}
		return err
	}, noRetry)
	f.start(node)
	f.check(first.Send(f.ctx, "from the stage"))
	f.wantNotes("first", "from the stage")

	err := node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
		defer database.CutAfter([]byte("from Transact"))
		return errors.Join(note(ctx, tx, "own"), second.Send(ctx, "from Transact"))
	})
	if !errors.Is(err, mats.ErrCommitUnknown) {
		t.Errorf("Transact returned %v", err)
	}
	f.wantNotes("first", "from the stage", "own", "from Transact")
}

func TestDeadlockUsesNoAttempt(t *testing.T) {
	f := postgresFabric(t)
	node := f.node()
	var bothLocked sync.WaitGroup
	bothLocked.Add(2)
	var runs atomic.Int64
	locker := hostTerminator(node, "T.lock", func(ctx context.Context, s *mats.Stage, order string) error {
		_, _ = s.Tx().ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, int(order[0]))
		if runs.Add(1) <= 2 {
			bothLocked.Done()
			bothLocked.Wait()
		}
		if _, err := s.Tx().ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, int(order[1])); err != nil {
			return errors.New("an error that hides its cause")
		}
		return note(ctx, s.Tx(), order)
	}, noRetry)
	f.start(node)
	f.sendAll(locker, "ab", "ba")
	f.wantNotes("ab", "ba")
	if runs.Load() < 3 {
		t.Error("there was no deadlock")
	}
}

func TestStageThatAlwaysLosesItsConnectionIsPoison(t *testing.T) {
	f := postgresFabric(t)
	node := f.node()
	suicidal := hostTerminator(node, "T.suicidal", func(ctx context.Context, s *mats.Stage, _ string) error {
		_, err := s.Tx().ExecContext(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
		return err
	}, noRetry)
	f.start(node)
	f.check(suicidal.Send(f.ctx, ""))
	f.wantDead("T.suicidal", "error", "1", "terminating connection")
}

func TestCallSurvivesAReconnect(t *testing.T) {
	f, caller, broker, _ := proxiedFabric(t)
	callee := f.node()
	hostFunc(callee, "T.shout", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
		broker.Cut()
		return shout(ctx, s, text)
	})
	f.start(caller, callee)
	for _, text := range []string{"one", "two"} {
		if reply := must(codegen.NewEndpoint[string, string](caller, "T.shout").Call(f.ctx, text)); reply != strings.ToUpper(text) {
			t.Errorf("got %q", reply)
		}
	}
}

func TestStartWaitsForBrokerAndDatabase(t *testing.T) {
	f, node, broker, database := proxiedFabric(t)
	broker.Refuse(true)
	database.Refuse(true)
	noter := hostNoter(node, "T.note")
	started := make(chan error, 1)
	go func() { started <- node.Start(f.ctx) }()
	f.eventually("both are missed", func() bool {
		return strings.Contains(f.logs.String(), "dependency=database") && strings.Contains(f.logs.String(), `dependency="rabbitmq`)
	})
	broker.Refuse(false)
	database.Refuse(false)
	f.check(receive(f, started))
	f.check(noter.Send(f.ctx, "at last"))
	f.wantNotes("at last")
}

func TestStartFailsOnWrongSettingsWithoutTellingThePassword(t *testing.T) {
	f := localFabric(t)
	const password = "hunter2secret"
	withUser := func(serverURL string) string {
		address := must(url.Parse(serverURL))
		address.User = url.UserPassword("nobody", password)
		return address.String()
	}
	store := must(postgres.Open(withUser(testserver.Postgres(t))))
	defer store.Close()
	for want, adjust := range map[string]func(*mats.Config){
		"ACCESS_REFUSED": func(c *mats.Config) { c.Broker = rabbit.New(withUser(testserver.Rabbit(t).URL())) },
		"malformed URL":  func(c *mats.Config) { c.Broker = rabbit.New("amqp://nobody:" + password + "%@127.0.0.1") },
		`"nobody"`:       func(c *mats.Config) { c.Broker, c.Store = memory.New(), store },
	} {
		err := f.node(adjust).Start(f.ctx)
		if f.wantError(err, want); err != nil && strings.Contains(err.Error()+f.logs.String(), password) {
			t.Errorf("the password got out: %v", err)
		}
	}
}

// Not parallel, since it measures the heap.
func TestAlarmBlocksNeitherSendsNorStopAndLosesNothing(t *testing.T) {
	server := testserver.OwnRabbit(t)
	f := newFabric(t, rabbit.New(server.URL()), must(postgres.Open(testserver.Postgres(t))))
	node := f.node()
	noter := hostNoter(node, "T.note")
	f.start(node)
	bulk := codegen.NewTerminator[[]byte](node, "T.bulk")
	f.check(bulk.Send(f.ctx, nil))
	must(server.Ctl(f.ctx, "set_vm_memory_high_watermark", "0"))

	megabyte := mats.Attach("bulk", make([]byte, 1<<20))
	for failures := 0; failures < 200 || node.Health() == nil; {
		ctx, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
		if bulk.Send(ctx, nil, megabyte) != nil {
			failures++
		}
		cancel()
		f.check(f.ctx.Err())
	}
	f.wantHealth(node, "blocked by the broker")
	runtime.GC()
	var memory runtime.MemStats
	if runtime.ReadMemStats(&memory); memory.HeapAlloc > 128<<20 {
		t.Errorf("%d MiB are held after 200 MiB of failed sends", memory.HeapAlloc>>20)
	}
	f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error { return noter.Send(ctx, "during the alarm") }))
	f.check(node.Stop(f.ctx))
	if open := f.count("pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'"); open > 0 {
		t.Errorf("%d transactions are still open", open)
	}

	must(server.Ctl(f.ctx, "set_vm_memory_high_watermark", "0.4"))
	next := f.node()
	hostNoter(next, "T.note")
	f.start(next)
	f.wantNotes("during the alarm")
}

func TestQueueOfAnotherShapeFailsStartAndSend(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		f.check(f.conn().Declare(f.ctx, []driver.Queue{{Name: "T.taken", Kind: driver.Private}}, nil))
		host, sender := f.node(), f.node()
		hostNoter(host, "T.taken")
		f.wantError(host.Start(f.ctx), "stage T.taken", f.prefix+"T.taken")
		f.start(sender)
		f.wantError(codegen.NewTerminator[string](sender, "T.taken").Send(f.ctx, ""), "refused by the broker")
		f.check(f.ctx.Err())
	})
}

func TestEveryKindOfQueueWorksOnAStrictBrokerInAVirtualHost(t *testing.T) {
	t.Parallel()
	var options []testserver.RabbitOption
	if version := must(testserver.Rabbit(t).Ctl(t.Context(), "version")); !strings.HasPrefix(version, "3.") { // 3.10 lacks the setting
		options = append(options, testserver.RabbitConfig("deprecated_features.permit.transient_nonexcl_queues = false"))
	}
	server := testserver.OwnRabbit(t, options...)
	address := must(url.Parse(server.URL()))
	address.Path, address.RawPath = "/team/a", "/team%2Fa"
	must(server.Ctl(t.Context(), "add_vhost", "team/a"))
	must(server.Ctl(t.Context(), "set_permissions", "-p", "team/a", address.User.Username(), ".*", ".*", ".*"))

	f := newFabric(t, rabbit.New(address.String()), must(postgres.Open(testserver.Postgres(t))))
	node := f.node()
	second := hostFunc(node, "T.second", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
		if s.Info().Attempt == 1 {
			return "", errors.New("try again")
		}
		return shout(ctx, s, text)
	}, quickRetry)
	f.start(node)
	if reply := must(second.Call(f.ctx, "x")); reply != "X" {
		t.Errorf("got %q", reply)
	}
}

func TestCallGetsItsReplyThoughTheCalleeLosesTheBroker(t *testing.T) {
	f, callee, broker, _ := proxiedFabric(t)
	var stalled atomic.Bool
	hostFunc(callee, "T.echo", func(_ context.Context, _ *mats.Stage, text string) (string, error) {
		if text == "lost" && !stalled.Swap(true) {
			broker.Stall(true)
		}
		return text, nil
	})
	caller := f.node(withoutStore)
	f.start(callee, caller)
	echo := codegen.NewEndpoint[string, string](caller, "T.echo")
	f.wantReply(echo, "opens the lane", "opens the lane")

	var calling sync.WaitGroup
	calling.Go(func() { f.wantReply(echo, "lost", "lost") })
	f.eventually("the reply is committed", func() bool { return f.count("mats_inbox") == 2 })
	broker.Cut()
	broker.Stall(false)
	calling.Wait()
}
