package engine

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/runner"
)

// Config is a mats.Config that has been checked and given its defaults.
type Config struct {
	App, Prefix, Version string
	Broker               driver.Broker
	// Store and Blobs may be nil.
	Store  driver.Store
	Blobs  driver.Blobs
	Clock  driver.Clock
	Logger *slog.Logger
	Trace  flow.Trace
	// Deterministic is for package matstest, which sets it before anything is hosted. The node
	// then leaves nothing to chance, no worker waits for the clock, and no message skips the broker.
	Deterministic bool

	// The last two need types of package mats.

	// StageError turns what a stage returned into nil, a *fault.Failure or a *fault.Fault.
	StageError func(error) error
	// Describe returns a node's description as JSON, for operators' tools.
	Describe func(Status) ([]byte, error)
}

// A Node is what mats.Node is made of. It must have no exported or embedded field, since
// those would show there.
type Node struct {
	config    Config
	replica   string
	createdAt time.Time

	life *lifecycle.Life
	// started is closed when Start has done its work, well or not.
	started chan struct{}
	// connection is set from the state Connected on, if the node gets there.
	connection atomic.Pointer[connection]
	db         database.Database
	dbTracker  *outage.Tracker

	hosted       registry
	interceptors atomic.Pointer[Interceptors]
	runners      *runner.Pool

	traffic control.Traffic
	counts  counts
}

// counts are the events that no dead letter tells of.
type counts struct{ lateSuccesses, unclaimed, busyRefusals atomic.Int64 }

// New returns a node in the state Created.
func New(config Config) *Node {
	host, _ := os.Hostname() // The name is unique without it.
	n := &Node{
		config:    config,
		replica:   host + "-" + strings.ToLower(rand.Text()[:6]),
		createdAt: config.Clock.Now(),
		life:      lifecycle.New(),
		started:   make(chan struct{}),
		dbTracker: outage.NewTracker(config.Logger, "database"),
		traffic:   control.Traffic{Clock: config.Clock},
	}
	n.db = database.New(database.Config{
		Store: config.Store, Prefix: config.Prefix, Clock: config.Clock, Logger: config.Logger, Life: n.life, Tracker: n.dbTracker,
		LocalStage: n.hosted.localStage,
	})
	n.runners = runner.NewPool(n.life.Until(lifecycle.Disconnecting))
	n.interceptors.Store(new(Interceptors(noInterceptors{})))
	return n
}

// Config returns what the node was made with.
func (n *Node) Config() *Config { return &n.config }

// Health is as for mats.Node.
func (n *Node) Health() error {
	if n.life.State() != lifecycle.Running {
		return errors.Join(lifecycle.ErrNotRunning, n.dbTracker.Err())
	}
	return errors.Join(n.hosted.err(), n.connection.Load().conn.Health(), n.db.Health())
}

// now is in the unit of envelopes.
func (n *Node) now() int64 { return n.config.Clock.Now().UnixMilli() }

// reportLateSuccess tells of work that took effect after its caller had given up on it.
func (n *Node) reportLateSuccess(reply *flow.Envelope) {
	n.config.Logger.Warn("late success dropped: its caller had stopped waiting", append(logAttrs(reply), "from", reply.From)...)
	n.counts.lateSuccesses.Add(1)
}

func logAttrs(e *flow.Envelope) []any {
	return []any{"traceId", e.Flow.TraceID, "stage", e.To, "messageId", e.ID}
}
