package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// A system is what the pages show of a survey.
type system struct {
	sources
	admin.Survey
	// endpoints are sorted by id.
	endpoints []*endpoint
	alerts    []alert
}

// sources says how much of a system is known.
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
	*admin.Endpoint
	Alerts []alert
}

// AlertsOf leaves out dead letters, which have a column of their own.
func (e *endpoint) AlertsOf(stage string) []alert {
	return slices.DeleteFunc(slices.Clone(e.Alerts), func(a alert) bool { return a.Subject != stage || a.Kind == admin.AlertDeadLetters })
}

// InUse returns a stage's ordinary queue, and the others unless they are idle.
func (*endpoint) InUse(s *admin.Stage) []admin.Queue {
	return slices.DeleteFunc(slices.Clone(s.Queues), func(q admin.Queue) bool {
		return q.Kind != admin.QueueOrdinary && q.Depth() == 0 && q.InRate+q.OutRate == 0 && !q.DepthUnknown
	})
}

func (e *endpoint) Service() string { return display.ServiceOf(e.ID) }

func (e *endpoint) hasAlerts() bool { return len(e.Alerts) > 0 }

// Unhosted says that nobody runs any of its stages.
func (e *endpoint) Unhosted() bool {
	return slices.ContainsFunc(e.Alerts, func(a alert) bool { return a.Unhosted })
}

func (e *endpoint) matches(filter string) bool {
	return containsFold(filter, e.ID) || slices.ContainsFunc(e.Stages, func(s *admin.Stage) bool {
		return containsFold(filter, s.ID) || slices.ContainsFunc(s.Hosts, func(h admin.Host) bool { return containsFold(filter, h.Node.App) })
	})
}

// A surveyor asks the broker and the replicas, on behalf of all who are looking.
type surveyor struct {
	client   *admin.Client
	queues   cached[admin.Overview]
	replicas cached[[]mats.Description]
	absences absences
}

func newSurveyor(life context.Context, client *admin.Client) *surveyor {
	replicas := func(ctx context.Context) ([]mats.Description, error) { return client.Replicas(ctx, admin.Audience{}) }
	return &surveyor{
		client:   client,
		queues:   cached[admin.Overview]{life: life, fetch: client.Queues},
		replicas: cached[[]mats.Description]{life: life, fetch: replicas},
	}
}

func (s *surveyor) survey(ctx context.Context) system {
	s.replicas.peek() // so that both are asked at once
	queues, replicas := s.queues.get(ctx, 0), s.replicas.get(ctx, 0)
	var survey admin.Survey
	if queues.Err == nil {
		survey.Overview = queues.Value
	}
	if replicas.Err == nil {
		survey.Replicas, survey.ReplicasAt = replicas.Value, replicas.At
	}
	now := time.Now()
	alerts := survey.Alerts(now)
	s.absences.downgrade(alerts, now)

	sys := newSystem(survey, alerts)
	sys.Outage, sys.ReplicasErr = s.client.Health() != nil, replicas.Err
	if errors.Is(queues.Err, admin.ErrNoListing) {
		sys.NoListing = queues.Err
	} else {
		sys.QueuesErr = queues.Err
	}
	return sys
}

func newSystem(survey admin.Survey, alerts []admin.Alert) system {
	listed := !survey.At.IsZero()
	sys := system{Survey: survey, sources: sources{Listed: listed, Counted: listed, At: survey.At, Heard: !survey.ReplicasAt.IsZero()}}
	byEndpoint := map[string][]alert{}
	for _, a := range alerts {
		sys.alerts, byEndpoint[a.Endpoint] = append(sys.alerts, alert{Alert: a}), append(byEndpoint[a.Endpoint], alert{Alert: a})
	}
	for _, e := range survey.Endpoints() {
		sys.endpoints, sys.Counted = append(sys.endpoints, &endpoint{e, byEndpoint[e.ID]}), sys.Counted && !e.Uncounted
	}
	return sys
}

// endpoint returns nil if neither the broker nor a replica has mentioned it.
func (sys system) endpoint(id string) *endpoint {
	if i, found := slices.BinarySearchFunc(sys.endpoints, id, func(e *endpoint, id string) int { return cmp.Compare(e.ID, id) }); found {
		return sys.endpoints[i]
	}
	return nil
}

// containsFold reports whether any of the texts holds what was typed in a filter.
func containsFold(filter string, texts ...string) bool {
	filter = strings.ToLower(strings.TrimSpace(filter))
	for _, text := range texts {
		if filter == "" || strings.Contains(strings.ToLower(text), filter) {
			return true
		}
	}
	return false
}
