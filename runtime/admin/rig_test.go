package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	endpoint = "Order.place"
	// patience is used up only by a failing test.
	patience = 3 * time.Minute
)

var (
	dead  = admin.Box{Endpoint: endpoint}
	muted = admin.Box{Endpoint: endpoint, Muted: true}
	all   = admin.Action{All: true}
	quiet = slog.New(slog.DiscardHandler)
)

// A rig is a client, and a way to the same broker that bypasses it.
type rig struct {
	testing.TB
	*admin.Client
	ctx    context.Context
	config admin.Config
	raw    *drivertest.BrokerClient
}

func newRig(t testing.TB, broker driver.Broker, managementURL string) *rig {
	r := &rig{TB: t, ctx: t.Context(), raw: drivertest.ConnectBroker(t, broker)}
	r.config = admin.Config{Broker: broker, Prefix: r.raw.Prefix, ManagementURL: managementURL, Patience: patience, Logger: quiet}
	r.Client = r.connect(patience)
	return r
}

func inMemory(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, memory.New(), "")
}

func onRabbit(t testing.TB) *rig {
	server := testserver.ManagedRabbit(t)
	return newRig(t, rabbit.New(server.URL()), server.ManagementURL())
}

// onEachBroker runs the tests all at once, since they mostly wait for new queues.
func onEachBroker(t *testing.T, tests map[string]func(*rig)) {
	t.Parallel()
	var running sync.WaitGroup
	defer running.Wait()
	for name, test := range tests {
		running.Go(func() { t.Run(name+"/memory", func(t *testing.T) { test(newRig(t, memory.New(), "")) }) })
		running.Go(func() { t.Run(name+"/rabbit", func(t *testing.T) { test(onRabbit(t)) }) })
	}
}

func (r *rig) connect(patience time.Duration) *admin.Client {
	config := r.config
	config.Patience = patience
	client, err := admin.Connect(r.ctx, config)
	r.check(err)
	r.Cleanup(func() { _ = client.Close(context.Background()) })
	return client
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Fatalf("(-want +got):\n%.3000s", diff)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// node starts a replica with its own database.
func (r *rig) node(host func(*mats.Node)) *mats.Node {
	store := must(sqlite.Open(filepath.Join(r.TempDir(), "db")))
	node := must(mats.New(mats.Config{App: "order", Broker: r.config.Broker, Store: store, Prefix: r.config.Prefix, Logger: quiet}))
	host(node)
	r.check(node.Start(r.ctx))
	r.Cleanup(func() {
		_ = node.Stop(context.Background())
		_ = store.Close()
	})
	return node
}

// letter returns the nth dead letter of the endpoint, as a node would leave it.
func letter(n int, changes ...func(*flow.Envelope, *flow.Cause)) driver.Message {
	id, now := uuid.Must(uuid.NewV7()), time.Now().UnixMilli()
	e := &flow.Envelope{
		Version: flow.Version, ID: id, To: endpoint, From: "web", SentAt: now, Payload: flow.Payload{Data: must(json.Marshal(n))},
		Flow: flow.Identity{ID: id, TraceID: fmt.Sprint("trace", n), App: "web", StartedAt: now},
	}
	cause := flow.Cause{Stage: endpoint, Reason: flow.ReasonError, Error: fmt.Sprintf("order %d has no price", n), Attempts: 6, TraceID: e.Flow.TraceID, App: "order", At: now}
	for _, change := range changes {
		change(e, &cause)
	}
	return driver.Message{To: driver.Queue{Name: flow.DeadLetterQueue(endpoint)}, ID: id.String(), Headers: cause.Headers(nil), Body: must(flow.Encode(e))}
}

func letters(n int, changes ...func(*flow.Envelope, *flow.Cause)) (all []driver.Message) {
	for i := range n {
		all = append(all, letter(i, changes...))
	}
	return all
}

func (r *rig) bury(messages ...driver.Message) {
	r.Helper()
	var results []<-chan error
	for _, m := range messages {
		results = append(results, r.raw.Post(m))
	}
	for _, result := range results {
		r.check(drivertest.Await(r, result))
	}
}

func (r *rig) browse(box admin.Box) admin.Listing {
	r.Helper()
	listing, err := r.Browse(r.ctx, box)
	r.check(err)
	return listing
}

func (r *rig) awaitLetters(n int) (listing admin.Listing) {
	r.Helper()
	testserver.Eventually(r, fmt.Sprint(n, " dead letters"), func() bool {
		listing = r.browse(dead)
		return listing.Total == n
	})
	return listing
}

func traces(letters []admin.Letter) (ids []string) {
	for _, l := range letters {
		ids = append(ids, l.TraceID)
	}
	return ids
}
