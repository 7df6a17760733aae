package mats

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A Description is what a node hosts, and how it is doing.
type Description struct {
	App     string `json:"app"`
	Version string `json:"version,omitempty"`
	Prefix  string `json:"prefix"`
	// Replica tells the node from all others. It starts with the host's name.
	Replica   string    `json:"replica"`
	CreatedAt time.Time `json:"createdAt"`
	// Trouble is the text of [Node.Health], and empty if all is well.
	Trouble string `json:"trouble,omitempty"`
	// Stuck lists the destinations that do not take the node's messages, the oldest
	// first and at most 20. StuckCount counts them all. They leave the node healthy.
	Stuck      []StuckDestination `json:"stuck,omitempty"`
	StuckCount int                `json:"stuckCount,omitempty"`
	// LateSuccesses counts the successful replies that the node has dropped, because a
	// Call had given up or a timeout without an undo had run out.
	LateSuccesses int64 `json:"lateSuccesses,omitempty"`
	// Retries is set only in the answer to an operator's tool, by a node with a database.
	Retries *Retries `json:"retries,omitempty"`
	// Stages are in the order that they were hosted.
	Stages []StageDescription `json:"stages"`
}

// A StuckDestination is a queue or a topic for which the broker takes no messages,
// or none above a size. The node keeps trying.
type StuckDestination struct {
	// Name is without the prefix.
	Name  string    `json:"name"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
}

// maxStuckListed keeps a Description small.
const maxStuckListed = 20

// A StageDescription is one stage on one node.
type StageDescription struct {
	ID       string `json:"id"`
	Endpoint string `json:"endpoint"`
	// Topic is set for a subscription.
	Topic string `json:"topic,omitempty"`
	// Schedule and Zone are set for a [Schedule].
	Schedule string `json:"schedule,omitempty"`
	Zone     string `json:"zone,omitempty"`
	// Input, State and Reply name Go types. Reply is known only for an endpoint of
	// one stage, and State only for the others.
	Input string `json:"input"`
	State string `json:"state,omitempty"`
	Reply string `json:"reply,omitempty"`
	// Source is the file and line that hosted the endpoint.
	Source string `json:"source"`

	Concurrency  int  `json:"concurrency"`
	Batch        int  `json:"batch"`
	AtLeastOnce  bool `json:"atLeastOnce,omitempty"`
	SingleActive bool `json:"singleActive,omitempty"`
	Paused       bool `json:"paused,omitempty"`
	// Busy counts the workers that have a message, and Waiting the messages that
	// the node has fetched and not yet begun.
	Busy    int `json:"busy,omitempty"`
	Waiting int `json:"waiting,omitempty"`
	// Runs is nil for a replica that runs the first release of matsgen.
	Runs *Runs `json:"runs,omitempty"`
}

// Describe returns the node's present state. It does no I/O.
func (n *Node) Describe() Description {
	d := Description{App: n.app, Version: n.version, Prefix: n.prefix, Replica: n.replica, CreatedAt: n.createdAt}
	d.LateSuccesses = n.calls.lateSuccesses.Load()
	if err := n.Health(); err != nil {
		d.Trouble = err.Error()
	}
	if isClosed(n.linked) {
		stuck := n.relay.Stuck()
		d.StuckCount = len(stuck)
		for _, s := range stuck[:min(len(stuck), maxStuckListed)] {
			d.Stuck = append(d.Stuck, StuckDestination{Name: s.To.Name, Cause: s.Cause.Error(), Since: s.Since})
		}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, h := range n.stages {
		status := h.pool.Status()
		stage := StageDescription{
			ID: h.id, Endpoint: flow.EndpointOf(h.id), Topic: h.handler.topic, Source: h.source,
			Input: typeName(h.handler.input), State: typeName(h.handler.state), Reply: typeName(h.handler.reply),
			Concurrency: status.Concurrency, Batch: h.batch, AtLeastOnce: h.atLeastOnce, SingleActive: h.singleActive,
			Paused: status.Paused, Busy: status.Busy, Waiting: status.Waiting, Runs: h.describeRuns(),
		}
		if s := h.handler.schedule; s != nil {
			stage.Schedule, stage.Zone = s.expression, s.times.Zone().String()
		}
		d.Stages = append(d.Stages, stage)
	}
	return d
}

// Unsent is the messages in the outbox that should have reached the broker by
// now. A new one has five seconds, and a timer until it is due.
type Unsent struct {
	Messages int
	// Oldest is the least that the oldest of them is overdue by.
	Oldest time.Duration
}

// Unsent reads the outbox, which the node shares with its replicas. A node
// without a store has nothing unsent.
func (n *Node) Unsent(ctx context.Context) (Unsent, error) {
	if n.store == nil {
		return Unsent{}, nil
	}
	if !isClosed(n.linked) {
		return Unsent{}, fmt.Errorf("mats: %w", ErrNotRunning)
	}
	messages, oldest, err := n.relay.Overdue(ctx)
	if err != nil {
		return Unsent{}, fmt.Errorf("mats: %w", err)
	}
	return Unsent{messages, oldest}, nil
}

func typeName(t reflect.Type) string {
	if t == nil {
		return ""
	}
	return t.String()
}

// hostingSite returns the application's line that led here.
func hostingSite() string {
	own := reflect.TypeFor[Node]().PkgPath() + "."
	callers := make([]uintptr, 8)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		dir, file := path.Split(frame.File)
		if !more || !strings.HasPrefix(frame.Function, own) && file != "mats_gen.go" {
			return fmt.Sprintf("%s/%s:%d", path.Base(dir), file, frame.Line)
		}
	}
}

func newReplicaName() string {
	host, _ := os.Hostname() // the rest is unique without it
	return host + "-" + strings.ToLower(rand.Text()[:6])
}
