package mats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const (
	maxVersion = 128
	// runGrace is how long Run lets running stages finish.
	runGrace = 25 * time.Second
)

// Config describes a node.
type Config struct {
	// App names the service in logs and dead letters. Replicas share it. It is
	// required, and holds up to 48 bytes of letters, digits, '.', '_' and '-'.
	App string
	// Broker carries the messages: rabbit.New(url), nats.New(url) or memory.New(). Required.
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
	// Trace is how much of their past the flows carry that this node or its stages
	// start, unless they are sent with [KeepTrace]. The default is [TraceCompact].
	Trace Trace
	// Clock defaults to real time. Package matstest has one that can be advanced.
	Clock driver.Clock
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Node is a process's connection to the other services. It hosts endpoints
// and starts flows. It is safe for concurrent use, and runs only once.
type Node engine.Node

func (n *Node) engine() *engine.Node { return (*engine.Node)(n) }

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
	if !config.Trace.valid() {
		err = errors.Join(err, fmt.Errorf("Config.Trace is %d, which is not a level", config.Trace))
	}
	if engine.IsNil(config.Broker) {
		err = errors.Join(err, errors.New("Config.Broker is required"))
	}
	if config.Store != nil && engine.IsNil(config.Store) {
		err = errors.Join(err, fmt.Errorf("Config.Store is a nil %T", config.Store))
	}
	if err != nil {
		return nil, fmt.Errorf("mats: %w", err)
	}
	return (*Node)(engine.New(engine.Config{
		App: config.App, Prefix: prefix, Version: config.Version, Trace: flow.Trace(config.Trace),
		Broker: config.Broker, Store: driver.StoreOf(config.Store), Blobs: config.Blobs,
		Clock:      cmp.Or[driver.Clock](config.Clock, realClock{}),
		Logger:     cmp.Or(config.Logger, slog.Default()).With("app", config.App),
		StageError: toStageError,
		Describe:   describeAsJSON,
	})), nil
}

// Run starts the node, waits for ctx to end, and then stops the node, giving
// running stages 25 seconds to finish. It also returns after a call of Stop.
func (n *Node) Run(ctx context.Context) error {
	if err := n.Start(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-n.engine().Stopped():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runGrace)
	defer cancel()
	return n.Stop(ctx)
}

// Start creates or upgrades the runtime's tables, declares the queues, and
// returns once every hosted stage is receiving. It reports all hosting mistakes
// together. It waits for a broker or database that is away until ctx ends, and
// ctx bounds nothing else. If starting fails, the node is stopped.
func (n *Node) Start(ctx context.Context) error { return n.engine().Start(ctx) }

// Stop takes no more messages, and waits for running stages to commit and for
// their messages to be published. If the broker is in trouble, it leaves those to
// the sweeper of another node after two seconds. If ctx ends first, it rolls the
// stages back and returns ctx's error; they run again later, at no cost in
// attempts. Calls that still wait for a reply fail with [ErrNotRunning], and those
// of listeners and AfterCommit functions do so at once.
func (n *Node) Stop(ctx context.Context) error { return n.engine().Stop(ctx) }

// Health returns nil if the node is running, every stage is receiving, and the
// broker and the database take its work. Otherwise it says what is wrong. It
// does no I/O, so it suits a readiness probe; the node recovers by itself.
func (n *Node) Health() error { return n.engine().Health() }

// Logger returns Config.Logger, with the app added.
func (n *Node) Logger() *slog.Logger { return n.engine().Config().Logger }

// DB returns the connection pool of Config.Store, or nil if there is none.
func (n *Node) DB() *sqlx.DB {
	if store := n.engine().Config().Store; store != nil {
		return store.DB()
	}
	return nil
}

// Pause has this node take no more messages for a target, until Resume or its
// next start. Running stages finish. Messages that it has fetched go back to
// their queue.
//
// The target is "Service.name" for all of an endpoint's stages, and
// "Service.name:Stage" or "Service.name:Start" for one. Package admin and matsctl
// pause all replicas, and that outlasts restarts.
func (n *Node) Pause(ctx context.Context, target string) error {
	return n.engine().SetPaused(ctx, target, true)
}

// Resume ends a pause on this node. One that was sent to all replicas still holds
// for the others, and for this one at its next start.
func (n *Node) Resume(ctx context.Context, target string) error {
	return n.engine().SetPaused(ctx, target, false)
}

// SetConcurrency replaces the [Concurrency] of a target, as for [Node.Pause], until
// the node's next start.
func (n *Node) SetConcurrency(ctx context.Context, target string, concurrency int) error {
	return n.engine().SetConcurrency(ctx, target, concurrency)
}

// realClock is the default of Config.Clock.
type realClock struct{}

func (realClock) Now() time.Time { return time.Now() }

func (realClock) At(t time.Time, f func()) (cancel func()) {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}
