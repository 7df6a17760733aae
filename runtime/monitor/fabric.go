package monitor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A fabric joins what the broker and the nodes have said.
type fabric struct {
	sources
	// endpoints are sorted by id.
	endpoints []*endpoint
	replicas  []mats.Description
	// others are the queues of no endpoint.
	others   []admin.Queue
	troubles []trouble
}

// sources says how much of a fabric is known.
type sources struct {
	// Listed says that the broker's figures are in, and Counted that they include all the
	// dead and muted letters. At is when it was asked.
	Listed, Counted bool
	At              time.Time
	// NoListing is the error that an operator has to mend, and QueuesErr any other.
	NoListing, QueuesErr error
	// Heard says that the nodes have been asked.
	Heard       bool
	ReplicasErr error
	// Outage explains all the errors, whose own advice would then mislead.
	Outage bool
}

// Old figures come from a broker that is slow to list its queues.
func (s sources) Old() bool { return s.Listed && time.Since(s.At) > 3*staleAfter }

type endpoint struct {
	ID string
	// Stages are in the order that they were hosted, or else by name.
	Stages      []*stage
	Dead, Muted int
	// Uncounted says that the broker gave no figure for Dead or Muted.
	Uncounted bool
	Troubles  []trouble
}

type stage struct {
	ID, Name string
	// load is the sum of Queues.
	load
	// Consumers are those of its ordinary queue, since a replica takes from all three.
	Consumers int
	Queues    []admin.Queue
	Hosts     []host
	Troubles  []trouble
}

type load struct {
	Depth           int
	InRate, OutRate float64
	// These are as in an [admin.Queue].
	DepthUnknown, UsageUnknown, RatesUnknown bool
}

func (l *load) add(more load) {
	l.Depth, l.InRate, l.OutRate = l.Depth+more.Depth, l.InRate+more.InRate, l.OutRate+more.OutRate
	l.DepthUnknown, l.UsageUnknown = l.DepthUnknown || more.DepthUnknown, l.UsageUnknown || more.UsageUnknown
	l.RatesUnknown = l.RatesUnknown || more.RatesUnknown
}

// A host is a stage on one replica.
type host struct {
	// Name is empty for the first stage.
	Name string
	Node *mats.Description
	*mats.StageDescription
}

func (h host) NotReady() bool { return admin.NotReady(*h.Node) }

// InUse returns its ordinary queue, and the others unless they are idle.
func (s *stage) InUse() []admin.Queue {
	return slices.DeleteFunc(slices.Clone(s.Queues), func(q admin.Queue) bool {
		return q.Kind != admin.QueueOrdinary && q.Depth() == 0 && q.InRate+q.OutRate == 0 && !q.DepthUnknown
	})
}

func (e *endpoint) Service() string { return serviceOf(e.ID) }
func (e *endpoint) Box() admin.Box  { return admin.Box{Endpoint: e.ID} }

func (e *endpoint) troubled() bool { return len(e.Troubles) > 0 }

// Unhosted says that nobody runs any of its stages.
func (e *endpoint) Unhosted() bool {
	return slices.ContainsFunc(e.Troubles, func(t trouble) bool { return t.Unhosted })
}

func (e *endpoint) matches(filter string) bool {
	return containsFold(filter, e.ID) || slices.ContainsFunc(e.Stages, func(s *stage) bool {
		return containsFold(filter, s.ID) || slices.ContainsFunc(s.Hosts, func(h host) bool { return containsFold(filter, h.Node.App) })
	})
}

func (e *endpoint) stage(id string) *stage {
	i := slices.IndexFunc(e.Stages, func(s *stage) bool { return s.ID == id })
	if i < 0 {
		_, name := admin.SplitStage(id)
		i, e.Stages = len(e.Stages), append(e.Stages, &stage{ID: id, Name: name})
	}
	return e.Stages[i]
}

func serviceOf(id string) string {
	service, _, _ := strings.Cut(id, ".")
	return service
}

func (m *Monitor) survey(ctx context.Context) fabric {
	m.replicas.peek() // so that both are asked at once
	queues, replicas := m.queues.get(ctx), m.replicas.get(ctx)
	var survey admin.Survey
	if queues.Err == nil {
		survey.Overview = queues.Value
	}
	if replicas.Err == nil {
		survey.Replicas, survey.ReplicasAt = replicas.Value, replicas.At
	}
	now := time.Now()
	alerts := survey.Alerts(now)
	m.absences.soften(alerts, now)

	f := newFabric(survey, alerts)
	f.Outage, f.ReplicasErr = m.client.Health() != nil, replicas.Err
	if errors.Is(queues.Err, admin.ErrNoListing) {
		f.NoListing = queues.Err
	} else {
		f.QueuesErr = queues.Err
	}
	return f
}

func newFabric(survey admin.Survey, alerts []admin.Alert) fabric {
	listed := !survey.At.IsZero()
	f := fabric{replicas: survey.Replicas, sources: sources{Listed: listed, Counted: listed, At: survey.At, Heard: !survey.ReplicasAt.IsZero()}}
	byID := map[string]*endpoint{}
	named := func(id string) *endpoint {
		if byID[id] == nil {
			byID[id] = &endpoint{ID: id}
		}
		return byID[id]
	}
	for i := range f.replicas {
		node := &f.replicas[i]
		for j, hosted := range node.Stages {
			s := named(hosted.Endpoint).stage(hosted.ID)
			s.Hosts = append(s.Hosts, host{s.Name, node, &node.Stages[j]})
		}
	}
	for _, q := range survey.Queues {
		switch {
		case q.DepthUnknown && (q.Kind == admin.QueueDead || q.Kind == admin.QueueMuted):
			named(q.Endpoint).Uncounted, f.Counted = true, false
		case q.Kind == admin.QueueDead:
			named(q.Endpoint).Dead = q.Depth()
		case q.Kind == admin.QueueMuted:
			named(q.Endpoint).Muted = q.Depth()
		case q.Stage != "":
			named(q.Endpoint).stage(q.Stage).addQueue(q)
		default:
			f.others = append(f.others, q)
		}
	}
	for _, alert := range alerts {
		f.troubles = append(f.troubles, trouble{Alert: alert})
		if alert.Endpoint != "" {
			named(alert.Endpoint).addTrouble(trouble{Alert: alert})
		}
	}
	f.endpoints = slices.SortedFunc(maps.Values(byID), func(a, b *endpoint) int { return cmp.Compare(a.ID, b.ID) })
	for _, e := range f.endpoints {
		// The first stage stands for the endpoint, even if only its dead letters are left.
		first := e.stage(e.ID)
		e.Stages = slices.Insert(slices.DeleteFunc(e.Stages, func(s *stage) bool { return s == first }), 0, first)
	}
	return f
}

func (e *endpoint) addTrouble(t trouble) {
	e.Troubles = append(e.Troubles, t)
	if t.Kind != admin.AlertDeadLetters { // which have a column of their own
		s := e.stage(t.Subject)
		s.Troubles = append(s.Troubles, t)
	}
}

func (s *stage) addQueue(q admin.Queue) {
	s.Queues = append(s.Queues, q)
	s.add(load{q.Depth(), q.InRate, q.OutRate, q.DepthUnknown, q.UsageUnknown, q.RatesUnknown})
	if q.Kind == admin.QueueOrdinary {
		s.Consumers = q.Consumers
	}
}
