package mats_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func TestMain(m *testing.M) {
	if victim := strings.Fields(os.Getenv(asVictim)); len(victim) > 0 {
		panic(runVictim(victim[0], victim[1], victim[2]))
	}
	testserver.Main(m)
}

// patience bounds every wait in these tests. Only a failing test uses it up.
const patience = 5 * time.Minute

var quickRetry = mats.Retry(mats.RetryPolicy{Attempts: 3, Delay: 10 * time.Millisecond})

// A fabric is a broker and a database with one table, notes, for one test.
type fabric struct {
	*testing.T
	ctx    context.Context
	broker driver.Broker
	store  driver.Store
	prefix string
	logs   logBuffer
}

type closableStore interface {
	driver.Database
	Close() error
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFabric(t *testing.T, broker driver.Broker, store closableStore) *fabric {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	f := &fabric{T: t, ctx: ctx, broker: broker, store: driver.StoreOf(store), prefix: rand.Text()[:8] + "."}
	t.Cleanup(func() {
		cancel()
		f.check(store.Close())
		if t.Failed() {
			t.Logf("logs:\n%.20000s", f.logs.String())
		}
	})
	_, err := store.DB().ExecContext(ctx, `CREATE TABLE notes (note VARCHAR(200) NOT NULL)`)
	f.check(err)
	return f
}

// onEachStore runs a test on each store, and on each broker at least once.
func onEachStore(t *testing.T, test func(*fabric)) {
	t.Parallel()
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var broker driver.Broker = memory.New()
			if name != "sqlite" {
				broker = rabbit.New(testserver.Rabbit(t).URL())
			}
			test(newFabric(t, broker, open(t)))
		})
	}
}

func localFabric(t *testing.T) *fabric {
	t.Parallel()
	return newFabric(t, memory.New(), must(sqlite.Open(filepath.Join(t.TempDir(), "test.db"))))
}

// onEachFabric runs a test without servers, and on real ones.
func onEachFabric(t *testing.T, test func(*fabric)) {
	t.Parallel()
	t.Run("memory+sqlite", func(t *testing.T) { test(localFabric(t)) })
	t.Run("rabbit+postgres", func(t *testing.T) { test(serverFabric(t)) })
}

func serverFabric(t *testing.T) *fabric {
	t.Parallel()
	return newFabric(t, rabbit.New(testserver.Rabbit(t).URL()), must(postgres.Open(testserver.Postgres(t))))
}

func (f *fabric) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fabric) wantError(err error, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			f.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func (f *fabric) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&f.logs, nil)) }

// node returns a node that is stopped when the test ends.
func (f *fabric) node(adjust ...func(*mats.Config)) *mats.Node {
	config := mats.Config{App: "test", Broker: f.broker, Store: driver.NewDatabase(f.store), Prefix: f.prefix, Logger: f.logger()}
	for _, change := range adjust {
		change(&config)
	}
	node := must(mats.New(config))
	f.Cleanup(func() {
		if err := node.Stop(f.ctx); err != nil {
			f.Error(err)
		}
	})
	return node
}

// longLeases keeps a slow machine from making the sweeper send a row twice, for
// tests that count runs. A row that fails to be sent waits a minute.
func longLeases(config *mats.Config) {
	config.Store = driver.NewDatabase(patientStore{driver.StoreOf(config.Store)})
}

type patientStore struct{ driver.Store }

func (s patientStore) Claim(ctx context.Context, fabric string, selected driver.Selection, now time.Time, _ func(int) time.Duration) ([]driver.OutboxRow, error) {
	return s.Store.Claim(ctx, fabric, selected, now, func(int) time.Duration { return time.Minute })
}

func withoutStore(config *mats.Config) { config.Store = nil }

func (f *fabric) start(nodes ...*mats.Node) {
	f.Helper()
	for _, node := range nodes {
		f.check(node.Start(f.ctx))
	}
}

func note(ctx context.Context, tx mats.Tx, text string) error {
	_, err := tx.ExecContext(ctx, tx.Rebind(`INSERT INTO notes VALUES (?)`), text)
	return err
}

// hostNoter hosts a terminator that writes its request to the notes table.
func hostNoter(node *mats.Node, id string, options ...mats.HostOption) mats.Terminator[string] {
	return hostTerminator(node, id, func(ctx context.Context, s *mats.Stage, text string) error {
		return note(ctx, s.Tx(), text)
	}, options...)
}

func hostTerminator(node *mats.Node, id string, handle func(context.Context, *mats.Stage, string) error, options ...mats.HostOption) mats.Terminator[string] {
	codegen.HostTerminator(node, id, handle, options)
	return codegen.NewTerminator[string](node, id)
}

func hostFunc(node *mats.Node, id string, handle func(context.Context, *mats.Stage, string) (string, error), options ...mats.HostOption) mats.Endpoint[string, string] {
	codegen.HostFunc(node, id, handle, options)
	return codegen.NewEndpoint[string, string](node, id)
}

// textFlow is a flow type as matsgen would generate it, for a state of text.
type textFlow struct {
	*mats.Stage
	State string
}

type (
	noStages  struct{}
	textStep  = codegen.Step[noStages, textFlow]
	textStage = func(context.Context, *textFlow, string) (mats.Outcome, error)
)

func step(name string, run textStage) textStep {
	return codegen.NextStep(name, func(_ noStages, ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
		return run(ctx, f, input)
	})
}

func hostSteps(node *mats.Node, id string, steps ...textStep) mats.Endpoint[string, string] {
	codegen.HostStages(node, id, noStages{}, []mats.HostOption{quickRetry}, steps...)
	return codegen.NewEndpoint[string, string](node, id)
}

func (f *fabric) notes() []string {
	f.Helper()
	var notes []string
	f.check(f.store.DB().SelectContext(f.ctx, &notes, `SELECT note FROM notes`))
	slices.Sort(notes)
	return notes
}

func (f *fabric) count(table string) (rows int) {
	f.Helper()
	f.check(f.store.DB().GetContext(f.ctx, &rows, `SELECT count(*) FROM `+table))
	return rows
}

// wantNotes waits for the table to hold as many notes, and compares them.
func (f *fabric) wantNotes(want ...string) {
	f.Helper()
	f.eventually("the notes are written", func() bool { return f.count("notes") >= len(want) })
	if got := f.notes(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.Errorf("notes are %.2000q, want %.2000q", strings.Join(got, ","), strings.Join(want, ","))
	}
}

func (f *fabric) eventually(what string, condition func() bool) {
	f.Helper()
	testserver.Eventually(f.T, what, condition)
}

func receive[T any](f *fabric, c <-chan T) T {
	f.Helper()
	select {
	case value := <-c:
		return value
	case <-f.ctx.Done():
		f.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// conn is a view of the broker beside that of the nodes.
func (f *fabric) conn() driver.Conn {
	conn := must(f.broker.Connect(f.ctx, driver.Client{Name: "observer", Prefix: f.prefix, Logger: slog.New(slog.DiscardHandler)}))
	f.Cleanup(func() { _ = conn.Close(f.ctx) })
	return conn
}

func (f *fabric) publish(messages ...driver.Message) {
	f.Helper()
	conn := f.conn()
	results := make(chan error, len(messages))
	for _, m := range messages {
		conn.Publish(f.ctx, m, func(err error) { results <- err })
	}
	for range messages {
		f.check(receive(f, results))
	}
}

// take removes the next n messages from a queue.
func (f *fabric) take(queue string, n int) []driver.Message {
	f.Helper()
	conn := f.conn()
	deliveries := make(chan driver.Delivery, n)
	consumer := must(conn.Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: queue}, Prefetch: min(n, 100)}, deliveries))
	messages := make([]driver.Message, n)
	for i := range messages {
		delivery := receive(f, deliveries)
		if i == n-1 {
			consumer.Cancel()
		}
		delivery.Ack()
		messages[i] = delivery.Message
	}
	f.check(conn.Close(f.ctx))
	return messages
}

// wantDead takes an endpoint's next dead letter, and checks its cause.
func (f *fabric) wantDead(endpoint, reason, attempts, errorPart string) driver.Message {
	f.Helper()
	m := f.take(endpoint+"~dead", 1)[0]
	if h := m.Headers; h["mats-reason"] != reason || h["mats-attempts"] != attempts || !strings.Contains(h["mats-error"], errorPart) {
		f.Errorf("dead letter has headers %.600q, want reason %s after %s attempts, with %q", h, reason, attempts, errorPart)
	}
	return m
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
