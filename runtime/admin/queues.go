package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// QueueKind says what a queue is for.
type QueueKind string

// A stage has the first four, and an endpoint the next two.
const (
	QueueOrdinary    QueueKind = "ordinary"
	QueueInteractive QueueKind = "interactive"
	QueueTransient   QueueKind = "transient"
	QueueExpress     QueueKind = "express"
	QueueDead        QueueKind = "dead"
	QueueMuted       QueueKind = "muted"
	// QueueDelay holds the retries of nodes that have no database, and QueueOrphan
	// those whose queue was gone when they fell due.
	QueueDelay  QueueKind = "delay"
	QueueOrphan QueueKind = "orphan"
	// QueueReleasedBlobs holds the keys of blobs that deleted messages had, until a node
	// with a blob store takes them.
	QueueReleasedBlobs QueueKind = "released-blobs"
	// QueuePrivate is a lock, or holds the replies or events of one process.
	QueuePrivate QueueKind = "private"
	// QueueOther has the prefix, but no name that matsgen gives.
	QueueOther QueueKind = "other"
)

// A Queue is one of the broker's, with its figures.
type Queue struct {
	// Name is without the prefix.
	Name string    `json:"name"`
	Kind QueueKind `json:"kind"`
	// Service, Endpoint and Stage are such as "Order", "Order.place" and
	// "Order.place:Reserve", and empty where the kind has none. The first stage goes
	// by the id of its endpoint.
	Service  string `json:"service,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	Stage    string `json:"stage,omitempty"`

	// Ready messages wait in the queue. Unacked ones are with a consumer, or with
	// someone who is looking at them.
	Ready     int `json:"ready"`
	Unacked   int `json:"unacked"`
	Consumers int `json:"consumers"`
	// InRate and OutRate are the messages published and acknowledged per second.
	InRate  float64 `json:"inRate"`
	OutRate float64 `json:"outRate"`

	// DepthUnknown says that the broker gave neither Ready nor Unacked, and UsageUnknown
	// that it gave neither Consumers nor the rates. Their zeros then mean nothing.
	DepthUnknown bool `json:"depthUnknown,omitempty"`
	UsageUnknown bool `json:"usageUnknown,omitempty"`
	// RatesUnknown is set along with UsageUnknown, and also if the broker keeps no rates.
	RatesUnknown bool `json:"ratesUnknown,omitempty"`
}

// Depth counts all the messages in the queue.
func (q Queue) Depth() int { return q.Ready + q.Unacked }

// Unattended reports whether messages wait in a stage's queue while nobody consumes it
// or holds any of them. A stage whose workers are all busy may have no consumer.
func (q Queue) Unattended() bool {
	return q.Stage != "" && q.Ready > 0 && q.Consumers == 0 && q.Unacked == 0 && !q.UsageUnknown
}

// An Overview is all the queues under the prefix, sorted by name.
type Overview struct {
	Queues []Queue `json:"queues"`
	// At is when the broker was asked. RabbitMQ's figures lag a few seconds more.
	At time.Time `json:"at"`
}

// Queues asks the broker for its queues. If that takes longer than
// [Config.Patience] and there is an earlier answer, it returns that one, and keeps
// the new one for the next call.
func (c *Client) Queues(ctx context.Context) (Overview, error) {
	current, earlier := c.countQueues()
	var enough <-chan time.Time
	if earlier != nil {
		enough = time.After(c.patience)
	}
	select {
	case <-current.done:
	case <-enough:
		current = earlier
	case <-ctx.Done():
		return Overview{}, ctx.Err()
	}
	return Overview{slices.Clone(current.Queues), current.At}, current.err
}

// SplitStage returns the endpoint of a stage, and its name there. The first stage has none.
func SplitStage(id string) (endpoint, name string) { return flow.SplitStage(id) }

// CheckEndpointID says what is wrong with the form of an endpoint's id.
func CheckEndpointID(id string) error { return flow.CheckEndpointID(id) }

// CheckEndpoint gives [ErrNotFound] unless the endpoint has a queue, which tells a
// mistyped id from one without dead letters. It needs no management API.
func (c *Client) CheckEndpoint(ctx context.Context, id string) error {
	if err := (Box{Endpoint: id}).check(); err != nil {
		return err
	}
	exists, err := c.admin.Exists(ctx, id)
	if err == nil && !exists {
		return fmt.Errorf("endpoint %s %w: there is no queue %s%[1]s; check the id and the prefix", id, ErrNotFound, c.prefix)
	}
	return err
}

// census shares listings among callers, since they cost the broker much.
type census struct {
	mu              sync.Mutex
	running, latest *count
}

type count struct {
	Overview
	err  error
	done chan struct{}
}

// countQueues returns the count in progress, and the last one that ended.
func (c *Client) countQueues() (running, latest *count) {
	s := &c.census
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		return s.running, s.latest
	}
	next := &count{Overview: Overview{At: time.Now()}, done: make(chan struct{})}
	err := c.spawn(func() {
		stats, err := c.admin.Queues(c.life)
		// The management API goes down with the broker, and its advice would mislead.
		if away := c.Health(); away != nil && errors.Is(err, ErrNoListing) {
			err = fmt.Errorf("the broker is away: %w", away)
		}
		next.Queues, next.err = classifyAll(stats), err
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running, s.latest = nil, next
		close(next.done)
	})
	if err != nil {
		next.err = err
		close(next.done)
		return next, nil
	}
	s.running = next
	return next, s.latest
}

func classifyAll(stats []driver.QueueStats) []Queue {
	queues := make([]Queue, len(stats))
	for i, s := range stats {
		q := classify(s.Name)
		q.Ready, q.Unacked, q.Consumers, q.InRate, q.OutRate = s.Ready, s.Unacked, s.Consumers, s.InRate, s.OutRate
		q.DepthUnknown, q.UsageUnknown, q.RatesUnknown = s.DepthUnknown, s.UsageUnknown, s.UsageUnknown || s.RatesOff
		queues[i] = q
	}
	slices.SortFunc(queues, func(a, b Queue) int { return cmp.Compare(a.Name, b.Name) })
	return queues
}

func classify(name string) Queue {
	q := Queue{Name: name, Kind: QueueOther}
	owner, suffix, _ := strings.Cut(name, "~")
	family, _, _ := strings.Cut(suffix, ".")
	endpoint := flow.EndpointOf(owner)
	switch {
	case name == "~orphan":
		q.Kind = QueueOrphan
	case name == flow.ReleasedBlobsQueue:
		q.Kind = QueueReleasedBlobs
	case owner == "" && family == "delay":
		q.Kind = QueueDelay
	case family == "lock", family == "replies", family == "listens":
		q.Kind = QueuePrivate
	case !validStage(owner):
	case name == owner:
		q.Kind, q.Endpoint, q.Stage = QueueOrdinary, endpoint, owner
	case name == flow.InteractiveQueue(owner):
		q.Kind, q.Endpoint, q.Stage = QueueInteractive, endpoint, owner
	case name == flow.TransientQueue(owner):
		q.Kind, q.Endpoint, q.Stage = QueueTransient, endpoint, owner
	case name == flow.ExpressQueue(owner):
		q.Kind, q.Endpoint, q.Stage = QueueExpress, endpoint, owner
	case name == Box{Endpoint: endpoint}.queue():
		q.Kind, q.Endpoint = QueueDead, endpoint
	case name == Box{Endpoint: endpoint, Muted: true}.queue():
		q.Kind, q.Endpoint = QueueMuted, endpoint
	}
	q.Service, _, _ = strings.Cut(q.Endpoint, ".")
	return q
}

func validStage(id string) bool {
	endpoint, name, named := strings.Cut(id, ":")
	return flow.CheckEndpointID(endpoint) == nil && (!named || flow.CheckName("", name) == nil)
}
