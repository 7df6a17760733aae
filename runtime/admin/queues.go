package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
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

// Queues asks the broker for its queues, which costs it much if they are many.
func (c *Client) Queues(ctx context.Context) (Overview, error) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	at := time.Now()
	stats, err := c.admin.Queues(ctx)
	// The management API goes down with the broker, and its advice would mislead.
	if away := c.Health(); away != nil && errors.Is(err, ErrNoListing) {
		err = fmt.Errorf("the broker is away: %w", away)
	}
	return Overview{classifyAll(stats), at}, cmp.Or(context.Cause(c.life), ctx.Err(), err)
}

// SplitStage returns the endpoint of a stage, and its name there. The first stage has none.
func SplitStage(id string) (endpoint, name string) { return flow.SplitStage(id) }

// CheckEndpointID says what is wrong with the form of an endpoint's id.
func CheckEndpointID(id string) error { return flow.CheckEndpointID(id) }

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
	role, endpoint, stage := flow.ParseQueue(name)
	service, _, _ := strings.Cut(endpoint, ".")
	return Queue{Name: name, Kind: QueueKind(role), Service: service, Endpoint: endpoint, Stage: stage}
}

// validStage goes by the stage's ordinary queue, which has its id for a name.
func validStage(id string) bool { return classify(id).Kind == QueueOrdinary }
