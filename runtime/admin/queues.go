package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/mats"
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
	// At is when the broker was asked. Its figures may be older by about Lag.
	At  time.Time     `json:"at"`
	Lag time.Duration `json:"lag,omitempty"`
	// RatesOff says that the broker keeps no rates.
	RatesOff bool `json:"ratesOff,omitempty"`
}

// Queues asks the broker for its queues, which costs it much if they are many.
func (c *Client) Queues(ctx context.Context) (Overview, error) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	at := time.Now()
	stats, err := c.admin.Queues(ctx)
	// What lists the queues may go down with the broker, and the driver's advice would then mislead.
	if away := c.Health(); away != nil && errors.Is(err, ErrNoListing) {
		err = fmt.Errorf("the broker is away: %w", away)
	}
	overview := Overview{Queues: classifyAll(stats), At: at}
	for _, s := range stats {
		overview.Lag, overview.RatesOff = max(overview.Lag, s.Lag), overview.RatesOff || s.RatesOff
	}
	return overview, cmp.Or(context.Cause(c.life), ctx.Err(), err)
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

// A Survey is what the broker and the replicas have said.
type Survey struct {
	// Overview is zero if the queues could not be listed.
	Overview
	Replicas []mats.Description
	// ReplicasAt is when they were asked, and zero if they could not be.
	ReplicasAt time.Time
	// KeyAlerts are those of [Client.KeyAlerts], which costs more than the rest.
	KeyAlerts []Alert
}

// An Endpoint joins what a survey says of one endpoint, subscription or schedule.
type Endpoint struct {
	ID string
	// Stages begin with the first, even if nothing is left of it. The others are in the
	// order that they were hosted, or else by name.
	Stages      []*Stage
	Dead, Muted int
	// Uncounted says that the broker gave no figure for Dead or Muted.
	Uncounted bool
}

// A Stage is one of an [Endpoint]'s. The first has no Name.
type Stage struct {
	ID, Name string
	Queues   []Queue
	Hosts    []Host
	// Total is the sum of the queues. Its Consumers are those of the ordinary queue, which
	// has at most one for each replica.
	Total Queue
}

// A Host is a stage on one replica.
type Host struct {
	Node *mats.Description
	*mats.StageDescription
}

// Endpoints returns those that have a queue or a host, sorted by id.
func (s Survey) Endpoints() []*Endpoint {
	byID := map[string]*Endpoint{}
	endpoint := func(id string) *Endpoint {
		if byID[id] == nil {
			byID[id] = &Endpoint{ID: id, Stages: []*Stage{{ID: id}}}
		}
		return byID[id]
	}
	for i, r := range s.Replicas {
		for j, hosted := range r.Stages {
			stage := endpoint(hosted.Endpoint).stage(hosted.ID)
			stage.Hosts = append(stage.Hosts, Host{&s.Replicas[i], &r.Stages[j]})
		}
	}
	for _, q := range s.Queues {
		if q.Endpoint == "" || q.Endpoint == unrouted && q.Depth() == 0 { // That one is no endpoint, but for its letters.
			continue
		}
		switch e := endpoint(q.Endpoint); {
		case q.Stage != "":
			stage := e.stage(q.Stage)
			stage.Queues = append(stage.Queues, q)
			if stage.Total.Add(q); q.Kind == QueueOrdinary {
				stage.Total.Consumers = q.Consumers
			}
		case q.DepthUnknown:
			e.Uncounted = true
		case q.Kind == QueueDead:
			e.Dead = q.Depth()
		default:
			e.Muted = q.Depth()
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *Endpoint) int { return cmp.Compare(a.ID, b.ID) })
}

func (e *Endpoint) stage(id string) *Stage {
	i := slices.IndexFunc(e.Stages, func(s *Stage) bool { return s.ID == id })
	if i < 0 {
		_, name := SplitStage(id)
		i, e.Stages = len(e.Stages), append(e.Stages, &Stage{ID: id, Name: name})
	}
	return e.Stages[i]
}

// Add adds another queue's messages and rates. What is unknown of either is unknown of the sum.
func (q *Queue) Add(other Queue) {
	q.Ready, q.Unacked, q.InRate, q.OutRate = q.Ready+other.Ready, q.Unacked+other.Unacked, q.InRate+other.InRate, q.OutRate+other.OutRate
	q.DepthUnknown, q.UsageUnknown = q.DepthUnknown || other.DepthUnknown, q.UsageUnknown || other.UsageUnknown
	q.RatesUnknown = q.RatesUnknown || other.RatesUnknown
}
