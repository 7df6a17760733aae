package monitor

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

type overviewPage struct {
	system
	Filter string
	Total  service
	Alerts []alert
	// Healthy says that there is a system, and that all of it is known to be well.
	Healthy  bool
	Services display.Part[*service]
	// Folded counts the endpoints that only their service's totals stand for.
	Folded   int
	Replicas display.Part[mats.Description]
	Others   display.Part[admin.Queue]
}

type service struct {
	Name        string
	Load        admin.Queue
	Dead, Muted int
	Uncounted   bool
	// Handled and Errors are what the replicas say that they do in a second, unless the runs of
	// some are unknown. The broker's rates would count a run that fails as one more message handled.
	Handled, Errors float64
	RunsUnknown     bool
	Count           int
	Endpoints       display.Part[*endpoint]
	rows            int
	hasAlerts       bool
}

func (s *service) include(e *endpoint) {
	s.Count, s.Dead, s.Muted, s.rows = s.Count+1, s.Dead+e.Dead, s.Muted+e.Muted, s.rows+len(e.Stages)
	s.Uncounted, s.hasAlerts = s.Uncounted || e.Uncounted, s.hasAlerts || e.hasAlerts()
	s.Endpoints.Items = append(s.Endpoints.Items, e)
	for _, stage := range e.Stages {
		s.Load.Add(stage.Total)
		for _, h := range stage.Hosts {
			r := cmp.Or(h.Runs, &mats.Runs{})
			seconds := max(r.Period.Seconds(), 1)
			s.Handled += float64(r.Succeeded+r.Failed) / seconds
			s.Errors += float64(r.Retried+r.DeadLettered) / seconds
			s.RunsUnknown = s.RunsUnknown || h.Runs == nil
		}
	}
}

func (m *Monitor) overview(r *http.Request) (page, error) {
	return page{Template: "overview", Title: "Overview", Tab: "./", Live: true, Body: newOverview(m.surveyor.survey(r.Context()), r.Form.Get("q"))}, nil
}

func newOverview(sys system, filter string) overviewPage {
	p := overviewPage{system: sys, Filter: filter}
	p.Healthy = len(sys.alerts) == 0 && len(sys.endpoints) > 0 && !sys.Outage
	sys.endpoints = slices.DeleteFunc(sys.endpoints, func(e *endpoint) bool { return !e.matches(filter) })
	p.Alerts = limitAlerts(sys.alerts, func(a alert) bool { return sys.find(a.Endpoint) != nil || containsFold(filter, a.Subject) })
	p.Replicas = display.FirstOf(slices.DeleteFunc(slices.Clone(sys.Replicas), func(d mats.Description) bool {
		return !containsFold(filter, d.App, d.Replica) && !slices.ContainsFunc(d.Stages, func(s mats.StageDescription) bool { return containsFold(filter, s.ID) })
	}), display.MaxRows/3)
	p.Others = display.FirstOf(slices.DeleteFunc(slices.Clone(sys.Queues), func(q admin.Queue) bool {
		return q.Endpoint != "" || q.Depth() == 0 || !containsFold(filter, q.Name)
	}), display.MaxRows/3)

	var services []*service
	for _, e := range sys.endpoints {
		if len(services) == 0 || services[len(services)-1].Name != e.Service() {
			services = append(services, &service{Name: e.Service()})
		}
		services[len(services)-1].include(e)
		p.Total.include(e)
	}
	moveFirst(services, func(s *service) bool { return s.hasAlerts })
	p.Services = display.FirstOf(services, display.MaxRows)

	// With too many for a page, one line a service shows more than the first few in full.
	onlyAlerts := p.Total.rows > display.MaxRows && len(services) > 1
	room := display.MaxRows
	for _, s := range p.Services.Items {
		all := s.Endpoints.Items
		moveFirst(all, (*endpoint).hasAlerts)
		fit := 0
		for ; fit < len(all) && room > 0 && (!onlyAlerts || all[fit].hasAlerts()); fit++ {
			room -= len(all[fit].Stages)
		}
		s.Endpoints = display.FirstOf(all, fit)
		p.Folded += s.Endpoints.Omitted
	}
	return p
}

// moveFirst puts the items that pass a test before the others, and otherwise keeps their order.
func moveFirst[T any](items []T, passes func(T) bool) {
	others := slices.DeleteFunc(slices.Clone(items), passes)
	first := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !passes(item) })
	copy(items, append(first, others...))
}
