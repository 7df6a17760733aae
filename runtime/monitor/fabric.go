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
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A fabric joins what the broker and the nodes have said.
type fabric struct {
	sources
	// endpoints are sorted by id.
	endpoints []*endpoint
	replicas  []mats.Description
	// others are the queues of no endpoint.
	others []admin.Queue
}

// sources says how much of a fabric is known.
type sources struct {
	// Counted says that the broker's figures are in, and At is when it was asked.
	Counted bool
	At      time.Time
	// NoListing is the error that an operator has to mend, and QueuesErr any other.
	NoListing, QueuesErr error
	// Heard says that the nodes have been asked.
	Heard       bool
	ReplicasErr error
	// Outage explains all the errors, whose own advice would then mislead.
	Outage bool
}

// Old figures come from a broker that is slow to list its queues.
func (s sources) Old() bool { return s.Counted && time.Since(s.At) > 3*staleAfter }

type endpoint struct {
	ID string
	// Stages are in the order that they were hosted, or else by name.
	Stages      []*stage
	Dead, Muted int
	// Unhosted says that messages wait for it, and that no replica that answered hosts it.
	Unhosted bool
}

type stage struct {
	ID, Name string
	// load is the sum of Queues.
	load
	// Consumers are those of its ordinary queue, since a replica takes from all three.
	Consumers int
	Queues    []admin.Queue
	Hosts     []host
	// Paused counts the hosts that it is paused on.
	Paused int
	// Unattended counts the messages in its queues that have no consumer.
	Unattended int
	// backlog counts the messages that no replica has fetched.
	backlog int
}

type load struct {
	Depth           int
	InRate, OutRate float64
}

func (l *load) add(more load) {
	l.Depth, l.InRate, l.OutRate = l.Depth+more.Depth, l.InRate+more.InRate, l.OutRate+more.OutRate
}

// A host is a stage on one replica.
type host struct {
	// Name is empty for the first stage.
	Name string
	Node *mats.Description
	*mats.StageDescription
}

// Abandoned leaves out the stages that a replica hosts, which are paused or busy.
func (s *stage) Abandoned() bool { return s.Unattended > 0 && len(s.Hosts) == 0 }

// Stalled stages have consumers, which hold all that they can take and finish none.
func (s *stage) Stalled() bool { return s.backlog > 0 && s.Unattended == 0 && s.OutRate == 0 }

// InUse returns its ordinary queue, and the others unless they are idle.
func (s *stage) InUse() []admin.Queue {
	return slices.DeleteFunc(slices.Clone(s.Queues), func(q admin.Queue) bool {
		return q.Kind != admin.QueueOrdinary && q.Depth() == 0 && q.InRate+q.OutRate == 0
	})
}

func (e *endpoint) Service() string { return serviceOf(e.ID) }
func (e *endpoint) Box() admin.Box  { return admin.Box{Endpoint: e.ID} }

func (e *endpoint) troubled() bool {
	return e.Dead > 0 || slices.ContainsFunc(e.Stages, func(s *stage) bool { return s.Abandoned() || s.Stalled() || s.Paused > 0 })
}

func (e *endpoint) matches(filter string) bool {
	return containsFold(filter, e.ID) || slices.ContainsFunc(e.Stages, func(s *stage) bool {
		return containsFold(filter, s.ID) || slices.ContainsFunc(s.Hosts, func(h host) bool { return containsFold(filter, h.Node.App) })
	})
}

func (e *endpoint) stage(id string) *stage {
	i := slices.IndexFunc(e.Stages, func(s *stage) bool { return s.ID == id })
	if i < 0 {
		_, name := flow.SplitStage(id)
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
	f := newFabric(m.queues.get(ctx), m.replicas.get(ctx))
	f.Outage = m.client.Health() != nil
	return f
}

func newFabric(queues reading[admin.Overview], replicas reading[[]mats.Description]) fabric {
	f := fabric{replicas: replicas.Value, sources: sources{
		Counted: queues.Err == nil && !queues.At.IsZero(), At: queues.Value.At,
		Heard: replicas.Err == nil && !replicas.At.IsZero(), ReplicasErr: replicas.Err,
	}}
	if errors.Is(queues.Err, admin.ErrNoListing) {
		f.NoListing = queues.Err
	} else {
		f.QueuesErr = queues.Err
	}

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
			if hosted.Paused {
				s.Paused++
			}
		}
	}
	for _, q := range queues.Value.Queues {
		switch {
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
	f.endpoints = slices.SortedFunc(maps.Values(byID), func(a, b *endpoint) int { return cmp.Compare(a.ID, b.ID) })
	unhosted := admin.Unhosted(queues.Value.Queues, f.replicas)
	for _, e := range f.endpoints {
		e.Unhosted = f.Heard && unhosted[e.ID]
		// The first stage stands for the endpoint, even if only its dead letters are left.
		first := e.stage(e.ID)
		e.Stages = slices.Insert(slices.DeleteFunc(e.Stages, func(s *stage) bool { return s == first }), 0, first)
	}
	return f
}

func (s *stage) addQueue(q admin.Queue) {
	s.Queues = append(s.Queues, q)
	s.backlog += q.Ready
	s.add(load{q.Depth(), q.InRate, q.OutRate})
	if q.Kind == admin.QueueOrdinary {
		s.Consumers = q.Consumers
	}
	if q.Unattended() {
		s.Unattended += q.Ready
	}
}
