package matstest

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// A Fabric is the nodes of one test, with their broker, databases and clock.
// What takes a Fabric may end the test, and so belongs on the test's goroutine.
// The nodes and their clients, and [Fabric.Now], may be used anywhere.
type Fabric struct {
	t        testing.TB
	dir      string
	prefix   string
	patience time.Duration
	rerun    bool
	clock    *clock
	broker   *broker
	log      *testLog

	stores    map[string]*store // by app
	temporary []*sqlite.Store
	nodes     []*mats.Node
	started   int      // how many of nodes
	hosted    []string // the endpoints of fakes, and of RunStage
	requests  int
	closed    bool
}

// New returns an empty fabric. When the test ends, the fabric settles, reports
// the dead letters that were not collected, and stops.
func New(t testing.TB, options ...Option) *Fabric {
	t.Helper()
	clock := &clock{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	prefix := "test" + rand.Text()[:10] + "."
	f := &Fabric{
		t:        t,
		dir:      t.TempDir(),
		prefix:   prefix,
		patience: 30 * time.Second,
		clock:    clock,
		broker:   newBroker(clock, prefix),
		log:      &testLog{t: t},
		stores:   map[string]*store{},
	}
	for _, option := range options {
		option(f)
	}
	return f
}

// Node returns a new node of an app, to host endpoints on and to make clients
// with. Another call for the same app gives a replica, on the same database.
func (f *Fabric) Node(app string, options ...NodeOption) *mats.Node {
	f.t.Helper()
	// Registered anew, to come before the clean-up of a store that was opened since.
	defer f.t.Cleanup(f.close)
	var settings nodeSettings
	for _, option := range options {
		option(&settings)
	}
	s := f.storeOf(app, settings)
	node, err := mats.New(mats.Config{
		App: app, Broker: f.broker, Store: driver.NewDatabase(s), Prefix: f.prefix, Blobs: settings.blobs, Clock: f.clock, Logger: f.logger(),
	})
	f.check(err)
	(*engine.Node)(node).Config().Deterministic = true
	for _, statement := range settings.schema {
		if _, err := s.DB().ExecContext(f.t.Context(), statement); err != nil {
			f.t.Fatalf("matstest: the schema of %s: %v", app, err)
		}
	}
	f.nodes = append(f.nodes, node)
	return node
}

func (f *Fabric) storeOf(app string, settings nodeSettings) *store {
	f.t.Helper()
	if s := f.stores[app]; s != nil {
		if settings.store != nil && settings.store != s.Store {
			f.t.Fatalf("matstest: %s has a database already; give Store to its first node", app)
		}
		return s
	}
	if settings.store == nil {
		temporary, err := sqlite.Open(filepath.Join(f.dir, fmt.Sprintf("%d.db", len(f.stores))))
		f.check(err)
		f.temporary, settings.store = append(f.temporary, temporary), driver.StoreOf(temporary)
	}
	s := &store{Store: settings.store, fabric: f, rerun: f.rerun && app != fakesApp}
	f.check(s.Migrate(f.t.Context()))
	s.startSweeper()
	f.stores[app] = s
	return s
}

// DB returns an app's database.
func (f *Fabric) DB(app string) *sqlx.DB {
	f.t.Helper()
	if f.stores[app] == nil {
		f.t.Fatalf("matstest: there is no app %q; make it with Node", app)
	}
	return f.stores[app].DB()
}

// Start starts the nodes that have been made since it last ran. Call it before
// using a generated client directly; [Request] and all that settles call it too.
func (f *Fabric) Start() {
	f.t.Helper()
	ctx, cancel := f.patiently()
	defer cancel()
	for f.started < len(f.nodes) {
		f.started++
		f.check(f.nodes[f.started-1].Start(ctx))
	}
}

func (f *Fabric) close() {
	f.t.Helper()
	if f.closed {
		return
	}
	f.closed = true
	if !f.t.Failed() {
		if err := f.settle(); err != nil {
			f.t.Errorf("matstest: at the end of the test: %v", err)
		}
	}
	ctx, cancel := f.patiently()
	defer cancel()
	for _, node := range f.nodes {
		if err := node.Stop(ctx); err != nil {
			f.t.Errorf("matstest: %v", err)
		}
	}
	for _, store := range f.stores {
		store.outbox.Stop(ctx)
	}
	for _, letter := range f.broker.takeDead() {
		f.t.Errorf("matstest: unexpected dead letter (collect expected ones with DeadLetters): %v", letter)
	}
	for _, store := range f.temporary {
		if err := store.Close(); err != nil {
			f.t.Errorf("matstest: %v", err)
		}
	}
	f.log.close()
}

// patiently does not build on the test's context, which ends before clean-up.
func (f *Fabric) patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), f.patience)
}

func (f *Fabric) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("matstest: %v", err)
	}
}

// testLog writes to a test until it ends. An abandoned stage may log later.
type testLog struct {
	mu sync.Mutex
	t  testing.TB
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.t == nil {
		return len(line), nil
	}
	return l.t.Output().Write(line)
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.t = nil
}

func (f *Fabric) logger() *slog.Logger { return slog.New(slog.NewTextHandler(f.log, nil)) }
