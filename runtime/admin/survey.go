package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// A Survey is what the broker and the replicas have said.
type Survey struct {
	// Overview is zero if the queues could not be listed.
	Overview
	Replicas []mats.Description
	// ReplicasAt is when they were asked, and zero if they could not be.
	ReplicasAt time.Time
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
		if q.Endpoint == "" {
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
