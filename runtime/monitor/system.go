package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// A system is what the pages show of a survey.
type system struct {
	admin.Survey
	QueuesErr, ReplicasErr error
	// Outage explains the errors, whose own advice would then mislead.
	Outage bool
	// Counted says that the broker's figures include all the dead and muted letters.
	Counted bool
	// endpoints are sorted by id.
	endpoints []*endpoint
	alerts    []alert
}

// Listed says that the broker's figures are in, and Heard that the nodes have been asked.
func (s system) Listed() bool { return !s.At.IsZero() }
func (s system) Heard() bool  { return !s.ReplicasAt.IsZero() }

// Old figures come from a broker that is slow to list its queues.
func (s system) Old() bool { return s.Listed() && time.Since(s.At) > 3*staleAfter }

// NoListing says that QueuesErr is one that an operator has to mend.
func (s system) NoListing() bool { return errors.Is(s.QueuesErr, admin.ErrNoListing) }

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
	blocked  cached[[]admin.Alert]
	absences absences
}

func newSurveyor(life context.Context, client *admin.Client) *surveyor {
	replicas := func(ctx context.Context) ([]mats.Description, error) { return client.Replicas(ctx, admin.Audience{}) }
	s := &surveyor{
		client:   client,
		queues:   cached[admin.Overview]{life: life, fetch: client.Queues},
		replicas: cached[[]mats.Description]{life: life, fetch: replicas},
	}
	s.blocked = cached[[]admin.Alert]{life: life, fetch: s.blockedKeys, minRest: keyAlertTime}
	return s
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
	survey.KeyAlerts = s.blocked.peek().Value
	now := time.Now()
	alerts := survey.Alerts(now)
	s.absences.downgrade(alerts, now)

	sys := newSystem(survey, alerts)
	sys.Outage, sys.QueuesErr, sys.ReplicasErr = s.client.Health() != nil, queues.Err, replicas.Err
	return sys
}

func newSystem(survey admin.Survey, alerts []admin.Alert) system {
	sys := system{Survey: survey, Counted: !survey.At.IsZero()}
	byEndpoint := map[string][]alert{}
	for _, a := range alerts {
		sys.alerts, byEndpoint[a.Endpoint] = append(sys.alerts, alert{Alert: a}), append(byEndpoint[a.Endpoint], alert{Alert: a})
	}
	for _, e := range survey.Endpoints() {
		sys.endpoints, sys.Counted = append(sys.endpoints, &endpoint{e, byEndpoint[e.ID]}), sys.Counted && !e.Uncounted
	}
	return sys
}

// find returns nil if neither the broker nor a replica has mentioned the endpoint.
func (s system) find(id string) *endpoint {
	if i, found := slices.BinarySearchFunc(s.endpoints, id, func(e *endpoint, id string) int { return cmp.Compare(e.ID, id) }); found {
		return s.endpoints[i]
	}
	return nil
}

// containsFold reports whether any of the texts holds what was typed in a filter.
func containsFold(filter string, texts ...string) bool {
	filter = strings.ToLower(strings.TrimSpace(filter))
	return slices.ContainsFunc(texts, func(text string) bool { return filter == "" || strings.Contains(strings.ToLower(text), filter) })
}

const (
	// maxAlerts bounds each kind, so that none pushes another out of sight.
	maxAlerts = 6
	// restartTime is how long a service may be away before that shows in red.
	restartTime = 30 * time.Second
)

// An alert is an [admin.Alert] as a page shows it.
type alert struct {
	admin.Alert
	// Omitted is set on a line that stands for those of its kind that are left out.
	Omitted int
}

// Level is the CSS class.
func (a alert) Level() string {
	if a.Severe {
		return "bad"
	}
	return "warn"
}

func (a alert) Label() string { return strings.ToUpper(string(a.Kind[:1])) + string(a.Kind[1:]) }

// limitAlerts bounds each kind. A filter only decides which come first: it may name an app
// that has stopped, and nothing tells which endpoints were that app's.
func limitAlerts(alerts []alert, matches func(alert) bool) (shown []alert) {
	severe := func(a alert) bool { return a.Severe }
	for len(alerts) > 0 {
		kind := slices.DeleteFunc(slices.Clone(alerts), func(a alert) bool { return a.Kind != alerts[0].Kind })
		moveFirst(kind, severe)
		moveFirst(kind, matches)
		fit := min(len(kind), maxAlerts)
		shown, alerts = append(shown, kind[:fit]...), alerts[len(kind):]
		if rest := kind[fit:]; len(rest) > 0 {
			shown = append(shown, alert{admin.Alert{Kind: rest[0].Kind, Severe: slices.ContainsFunc(rest, severe)}, len(rest)})
		}
	}
	return shown
}

// absences remembers since when each endpoint has been seen to lack its service.
type absences struct {
	mu       sync.Mutex
	since    map[string]time.Time
	lookedAt time.Time
}

// downgrade makes warnings of the alerts that may yet turn out to be a restart.
func (a *absences) downgrade(alerts []admin.Alert, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier := a.since
	if now.Sub(a.lookedAt) > restartTime { // the service may have been back meanwhile
		earlier = nil
	}
	a.since, a.lookedAt = map[string]time.Time{}, now
	for i, each := range alerts {
		if !each.Kind.SeenInRestarts() {
			continue
		}
		since, known := earlier[each.Endpoint]
		if !known {
			since = now
		}
		a.since[each.Endpoint] = since
		alerts[i].Severe = each.Severe && now.Sub(since) >= restartTime
	}
}
