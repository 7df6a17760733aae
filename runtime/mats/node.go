package mats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/pause"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/retrycount"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

const maxVersion = 128

// Config describes a node.
type Config struct {
	// App names the service in logs and dead letters. Replicas share it. It is
	// required, and holds up to 48 bytes of letters, digits, '.', '_' and '-'.
	App string
	// Broker carries the messages: rabbit.New(url) or memory.New(). Required.
	Broker driver.Broker
	// Store is the service's database, shared by its replicas. The node does not
	// close it. Without one, a node can start flows, and host [AtLeastOnce].
	Store driver.Database
	// Prefix goes before every queue name, so that separate systems can share a
	// broker. It follows the rules for App. The default is "mats.".
	Prefix string
	// Version is that of the app, in up to 128 bytes. It follows the flows that the
	// node starts.
	Version string
	// Blobs, if set, keeps attachments of 256 KiB or more, so that messages carry
	// only a reference. Those who receive them need the same; see package blobs.
	Blobs driver.Blobs
	// Clock defaults to real time. Package matstest has one that can be advanced.
	Clock driver.Clock
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Node is a process's connection to the other services. It hosts endpoints
// and starts flows. It is safe for concurrent use, and runs only once.
type Node struct {
	app      string
	prefix   string
	broker   driver.Broker
	store    driver.Store
	logger   *slog.Logger
	database *outage.Tracker
	tenancy  *outage.Tracker
	version  string
	blobs    driver.Blobs
	clock    driver.Clock

	replica   string
	createdAt time.Time
	// interceptors is replaced as a whole, with mu held.
	interceptors atomic.Pointer[[]*Interceptor]
	traffic      traffic
	retries      retrycount.Counter

	// The phases of a node's life, in order.
	starting chan struct{} // closed when Start is called
	linked   chan struct{} // closed when conn and relay are set
	intake   phase         // ends when stages take no more messages
	serving  phase         // ends when stages have finished, and no flow may start
	alive    phase         // ends when whatever still runs is abandoned
	stopped  chan struct{} // closed when Stop has finished

	conn    driver.Conn
	relay   *relay.Relay
	keeper  *attach.Keeper
	calls   pendingCalls
	runners runners
	// pauses is nil without a store or without stages.
	pauses       *pause.Keeper
	waitingBytes worker.Budget

	startup     sync.WaitGroup
	workers     sync.WaitGroup
	initiations sync.WaitGroup
	isolation   *crash.Isolation
	crashes     crash.Detector

	mu        sync.RWMutex
	stages    []*hostedStage
	listeners []*listener
	endpoints map[string]bool
	mistakes  []error
	receiving bool
}

// workerOfKey is for the node whose worker a context belongs to.
type workerOfKey struct{}

type phase struct {
	context.Context
	end context.CancelFunc
}

func newPhase(parent context.Context) phase {
	ctx, end := context.WithCancel(parent)
	return phase{ctx, end}
}

// New returns a node. Host endpoints on it, and then call Run or Start.
func New(config Config) (*Node, error) {
	prefix := cmp.Or(config.Prefix, "mats.")
	err := errors.Join(flow.CheckName("Config.App", config.App), flow.CheckName("Config.Prefix", prefix))
	if strings.HasPrefix(prefix, "amq.") {
		err = errors.Join(err, errors.New(`Config.Prefix must not start with "amq.", which brokers reserve`))
	}
	if len(config.Version) > maxVersion || !utf8.ValidString(config.Version) {
		err = errors.Join(err, fmt.Errorf("Config.Version must be valid UTF-8 of at most %d bytes", maxVersion))
	}
	if isNil(config.Broker) {
		err = errors.Join(err, errors.New("Config.Broker is required"))
	}
	if config.Store != nil && isNil(config.Store) {
		err = errors.Join(err, fmt.Errorf("Config.Store is a nil %T", config.Store))
	}
	if err != nil {
		return nil, fmt.Errorf("mats: %w", err)
	}
	logger := cmp.Or(config.Logger, slog.Default()).With("app", config.App)
	n := &Node{
		app:       config.App,
		prefix:    prefix,
		broker:    config.Broker,
		store:     driver.StoreOf(config.Store),
		logger:    logger,
		database:  outage.NewTracker(logger, "database"),
		tenancy:   outage.NewTracker(logger, "prefix"),
		isolation: crash.NewIsolation(),
		version:   config.Version,
		blobs:     config.Blobs,
		clock:     cmp.Or[driver.Clock](config.Clock, realClock{}),
		starting:  make(chan struct{}),
		linked:    make(chan struct{}),
		stopped:   make(chan struct{}),
		endpoints: map[string]bool{},
	}
	n.replica, n.createdAt = newReplicaName(), n.clock.Now()
	n.retries.Read = n.countRetries
	n.interceptors.Store(new([]*Interceptor))
	n.alive = newPhase(context.WithValue(context.Background(), workerOfKey{}, n))
	n.serving = newPhase(n.alive)
	n.intake = newPhase(n.serving)
	return n, nil
}

// Health returns nil if the node is running, every stage is receiving, and the
// broker and the database take its work. Otherwise it says what is wrong. It
// does no I/O, so it suits a readiness probe; the node recovers by itself.
func (n *Node) Health() error {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if !n.receiving || n.intake.Err() != nil {
		return errors.Join(ErrNotRunning, n.database.Err())
	}
	return errors.Join(errors.Join(n.mistakes...), n.conn.Health(), n.database.Err(), n.tenancy.Err())
}

// Logger returns Config.Logger, with the app added.
func (n *Node) Logger() *slog.Logger { return n.logger }

// now is in the unit of envelopes.
func (n *Node) now() int64 { return n.clock.Now().UnixMilli() }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
