package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jmoiron/sqlx"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/chaos/checker"
	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestMain(m *testing.M) {
	serveIfReplica()
	testserver.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runFor runs with the named faults, or else those of o.
func runFor(t *testing.T, o options, faults ...string) *report {
	t.Helper()
	// Other tests share the machine, and the race detector slows every replica.
	o.stall = cmp.Or(o.stall, 20*time.Second)
	o.gap, o.window = usualGap, workload.Window
	o.broker = cmp.Or[broker](o.broker, &rabbitBroker{size: 1})
	if len(faults) > 0 {
		var err error
		o.faults, err = kindsNamed(o.broker, faults...)
		must(t, err)
	}
	logs := t.TempDir()
	t.Cleanup(func() {
		if t.Failed() {
			showLogs(t, logs)
		}
	})
	r, err := run(t.Context(), o, logs, t.Output())
	testserver.Require(t, err)
	t.Log(r)
	return r
}

func showLogs(t *testing.T, dir string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		t.Logf("the end of %s:\n%s", filepath.Base(file), text[max(0, len(text)-8<<10):])
	}
}

func TestShortRun(t *testing.T) {
	b := &rabbitBroker{size: 1}
	r := runFor(t, options{broker: b, duration: 15 * time.Second, seed: 1, faults: usualKinds(b), operations: usualOperations})
	if !r.passed() {
		t.Error("the run failed")
	}
	if r.seen.joins == 0 || r.seen.undos == 0 || r.seen.events == 0 {
		t.Errorf("the sagas were not put to the test: %+v", r.seen)
	}
	if seen := r.keyed.Seen; seen.Busy == 0 || seen.Cancelled == 0 || seen.Undone == 0 || seen.Held == 0 {
		t.Errorf("the keyed flows were not put to the test: %+v", seen)
	}
	if r.seen.slow == 0 || r.seen.large == 0 || len(r.operations) != len(usualOperations) {
		t.Errorf("the backlog was not put to the test: %+v, with %v", r.seen, r.operations)
	}
	for _, k := range usualKinds(b) {
		if r.faults[k.name] == 0 {
			t.Errorf("no %s", k.name)
		}
	}
}

// The server is not killed, since it then takes 2.9 half a minute longer to drain.
func TestShortRunOnNATS(t *testing.T) {
	r := runFor(t, options{broker: &natsBroker{size: 1}, duration: 2 * time.Second, seed: 1}, "cut-broker")
	if !r.passed() || r.faults["cut-broker"] == 0 {
		t.Error("want a clean run, with a connection cut")
	}
}

func TestCatchesDuplicatesOfAtLeastOnce(t *testing.T) {
	// A stage that keeps no record must run again after a commit without an
	// answer. That commit's message is never sent, so its ticket shows as lost too.
	r := runFor(t, options{duration: 2 * time.Second, seed: 1, atLeastOnce: true}, "cut-commit")
	if r.Duplicated == 0 || r.passed() {
		t.Error("want a failed run, with duplicates")
	}
}

func TestCatchesLossByPurge(t *testing.T) {
	r := runFor(t, options{duration: time.Second}, "purge")
	if r.Lost == 0 || r.Duplicated+r.Forked > 0 || r.passed() {
		t.Error("want a failed run, with nothing wrong but loss")
	}
	if !strings.Contains(r.String(), "money is not conserved") {
		t.Error("the money that was debited is not missed")
	}
}

func TestCatchesChargedAttemptsAndStalls(t *testing.T) {
	r := runFor(t, options{duration: 3 * time.Second, stall: time.Second, falseFailures: true, operations: []operation{pauseProbe}})
	if len(r.charged) == 0 || r.probe.stalls == 0 || r.Lost+r.Duplicated+r.Forked+r.dead > 0 || len(r.problems) != 1 {
		t.Error("want nothing wrong but attempts and stalls")
	}
	for _, line := range r.charged {
		if !strings.Contains(line, "not the message's fault") {
			t.Errorf("counted %s", line)
		}
	}
	if (&report{charged: r.charged}).passed() || (&report{problems: r.problems}).passed() {
		t.Error("want each to fail a run by itself")
	}
}

func TestProbeJudgesOnlyWhatItWatches(t *testing.T) {
	const limit = 5 * time.Second
	for name, c := range map[string]struct {
		inFault, inCalm, watched time.Duration
		problem                  string
	}{
		"silent in a fault":            {time.Hour, limit - time.Second, time.Minute, ""},
		"too slow for the last moment": {0, limit + time.Second, time.Second, "stalled"},
		"never watched":                {0, 0, 0, "never watched"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var takes atomic.Int64
			p := &probe{limit: limit, call: func(ctx context.Context) error { return sleep(ctx, time.Duration(takes.Load())) }}
			takes.Store(int64(c.inFault))
			go p.run(t.Context())
			time.Sleep(time.Minute + shortestInterval/2)
			takes.Store(int64(c.inCalm))
			must(t, p.watch(func() error { return sleep(t.Context(), c.watched) }))
			result, _ := p.state()
			if err := result.err(); (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) || result.watched != c.watched {
				t.Errorf("%s: got %v after %s", name, err, result.watched)
			}
		})
	}
}

func TestCountsDeadLettersAndOrphans(t *testing.T) {
	b := &rabbitBroker{nodes: testserver.RabbitCluster{testserver.Rabbit(t)}}
	must(t, b.withChannel(func(channel *amqp.Channel) error {
		for _, name := range []string{"mats.A.b", "mats.A.b~dead", "mats.~orphan"} {
			_, err := channel.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
			must(t, err)
			must(t, channel.PublishWithContext(t.Context(), "", name, false, false, amqp.Publishing{}))
		}
		testserver.Eventually(t, "one live message and two dead", func() bool {
			live, dead, err := countMessages(t.Context(), b)
			return err == nil && len(live) == 1 && live["A.b"] == 1 && dead == 2
		})
		return nil
	}))
}

func TestCountsMessagesOnNATS(t *testing.T) {
	b := &natsBroker{size: 1, members: testserver.NATSCluster{testserver.OwnNATS(t)}}
	conn, err := b.driver(b.urls()).Connect(t.Context(), driver.Client{Prefix: queuePrefix, Logger: quiet})
	must(t, err)
	defer func() { must(t, conn.Close(t.Context())) }()
	held, private := driver.Queue{Name: "A.held"}, driver.Queue{Name: "a~replies.1", Kind: driver.Private}
	deliveries := make(chan driver.Delivery, 2)
	for _, q := range []driver.Queue{held, private} {
		_, err := conn.Consume(t.Context(), driver.Source{Queue: q, Prefetch: 1}, deliveries)
		must(t, err)
	}
	published := make(chan error, 1)
	for _, m := range []driver.Message{
		{To: held}, {To: private}, {To: driver.Queue{Name: "A.later"}, Delay: time.Hour}, {To: driver.Queue{Name: "A.b~dead"}},
	} {
		conn.Publish(t.Context(), m, func(err error) { published <- err })
		must(t, <-published)
	}
	<-deliveries
	<-deliveries
	testserver.Eventually(t, "three queues with a live message, and a dead letter", func() bool {
		live, dead, err := countMessages(t.Context(), b)
		return err == nil && len(live) == 3 && live[held.Name] == 1 && dead == 1
	})
}

func TestCutFallsBetweenCommitAndItsAnswer(t *testing.T) {
	t.Run("direct", func(t *testing.T) { cutCommitAt(t, testserver.Postgres(t), false) })
	t.Run("pooled", func(t *testing.T) { cutCommitAt(t, testserver.ThroughPgBouncer(t, testserver.Postgres(t)), true) })
}

func cutCommitAt(t *testing.T, database string, pooled bool) {
	address, err := url.Parse(database)
	must(t, err)
	proxy, err := testserver.NewProxy(address.Host)
	must(t, err)
	defer proxy.Close()
	address.Host = proxy.Addr()
	store, err := postgres.Open(address.String())
	must(t, err)
	defer store.Close()
	node, err := mats.New(mats.Config{App: "test", Broker: memory.New(), Store: store})
	must(t, err)
	must(t, node.Start(t.Context()))
	defer func() { must(t, node.Stop(t.Context())) }()

	proxy.CutAfter(commitOnWire(pooled))
	err = node.Transact(t.Context(), func(ctx context.Context, tx mats.Tx) error {
		_, err := tx.ExecContext(ctx, `CREATE TABLE committed ()`)
		return err
	})
	if !errors.Is(err, mats.ErrCommitUnknown) {
		t.Fatalf("Transact = %v, want ErrCommitUnknown", err)
	}
	testserver.Eventually(t, "the commit to show", func() bool {
		_, err := store.DB().Exec(`SELECT FROM committed`)
		return err == nil
	})
}

func TestAuditOfTables(t *testing.T) {
	const flow = `INSERT INTO entries VALUES ('f', 'start', '', '', 'a', 1, -5), ('f', 'end', '', 'a', '', 2, 5);`
	for script, problem := range map[string]string{
		flow + `UPDATE accounts SET balance = id * 10 - 15 WHERE id <= 2`: "",
		flow + `UPDATE accounts SET balance = -5 WHERE id = 1`:            "off by -5",
		flow + `UPDATE accounts SET balance = id * 10 - 15 WHERE id <= 2;
			INSERT INTO events (key, flow, kind, detail) VALUES ('k', 'f', 'sent', '')`: "misanswered=1",
		flow:     "2 accounts disagree",
		`SELECT`: "no flow",
	} {
		db := sqlx.MustOpen("pgx", testserver.Postgres(t))
		defer db.Close()
		must(t, workload.CreateTables(t.Context(), db))
		db.MustExec(script)
		var books checker.Books
		must(t, books.Add(t.Context(), db))
		var r report
		r.audit(books)
		if r.passed() != (problem == "") || !strings.Contains(r.String(), problem) {
			t.Errorf("after %s, want the problem %q in:\n%s", script, problem, &r)
		}
	}
}

func TestEventsAreInOrderOfCommit(t *testing.T) {
	db := sqlx.MustOpen("pgx", testserver.Postgres(t))
	defer db.Close()
	must(t, workload.CreateTables(t.Context(), db))
	const insert = `INSERT INTO events (key, flow, kind, detail) VALUES ('k', 'f', $1, '')`
	stage := db.MustBegin()
	stage.MustExec(insert, checker.Started)
	db.MustExec(insert, checker.Cancelled)
	must(t, stage.Commit())
	var books checker.Books
	must(t, books.Add(t.Context(), db))
	if r := checker.CheckKeyed(books.Events); r.Broken[checker.CancelIsFinal] != 1 {
		t.Errorf("a stage that wrote before a cancel and committed after it gave %v", r.Broken)
	}
}

func TestLeftovers(t *testing.T) {
	db := sqlx.MustOpen("pgx", testserver.Postgres(t))
	defer db.Close()
	db.MustExec(`CREATE TABLE mats_keys (); CREATE TABLE mats_waits (); CREATE TABLE mats_wait_parts ()`)
	must(t, leftovers(t.Context(), "bank", db))
	for table, want := range map[string]string{"mats_keys": "1 keys", "mats_waits": "1 waits", "mats_wait_parts": "1 answers"} {
		db.MustExec(`INSERT INTO ` + table + ` DEFAULT VALUES`)
		if err := leftovers(t.Context(), "bank", db); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		db.MustExec(`DELETE FROM ` + table)
	}
}

func TestGrowth(t *testing.T) {
	for name, c := range map[string]struct {
		at    func(i int) int
		grows bool
	}{
		"warming up": {func(i int) int { return 10 * min(i, samplesPerQuarter) }, false},
		"spiky":      {func(i int) int { return 100 + i%5/4*i*100 }, false},
		"leaking":    {func(i int) int { return 100 + 2*i }, true},
	} {
		var values []float64
		for i := range 4 * samplesPerQuarter {
			values = append(values, float64(c.at(i)))
		}
		if err := (samples{{goroutineGauge, name}: values}).judge(t.Output()); (err != nil) != c.grows {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestScheduleFollowsSeed(t *testing.T) {
	draw := func(seed uint64) (faults []string) {
		for f := range schedule(seed, usualKinds(&rabbitBroker{}), time.Minute) {
			if faults = append(faults, fmt.Sprint(f.name, f.pause, f.hold, f.victim)); len(faults) == 100 {
				break
			}
		}
		return faults
	}
	if !slices.Equal(draw(1), draw(1)) || slices.Equal(draw(1), draw(2)) {
		t.Error("want the same schedule for the same seed, and only then")
	}
}
