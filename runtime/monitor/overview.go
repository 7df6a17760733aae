package monitor

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
)

// maxRows bounds a table.
const maxRows = 300

type overviewPage struct {
	sources
	Filter   string
	Total    service
	Troubles []trouble
	// Healthy says that there is a system, and that all of it is known to be well.
	Healthy  bool
	Work     work
	Services part[*service]
	// Folded counts the endpoints that only their service's totals stand for.
	Folded   int
	Replicas part[replica]
	Others   part[admin.Queue]
}

type replica struct {
	mats.Description
	NotReady bool
}

// work is what the replicas say that they do in a second. The broker's rates would count
// a run that fails as one more message handled.
type work struct {
	Handled, Errors float64
	Unknown         bool
}

func (w *work) include(e *endpoint) {
	for _, s := range e.Stages {
		for _, h := range s.Hosts {
			r := h.Runs
			if r == nil {
				w.Unknown = true
				continue
			}
			seconds := max(r.Period.Seconds(), 1)
			w.Handled += float64(r.Succeeded+r.Failed) / seconds
			w.Errors += float64(r.Retried+r.DeadLettered) / seconds
		}
	}
}

type service struct {
	Name string
	load
	Dead, Muted int
	Uncounted   bool
	Count       int
	Endpoints   part[*endpoint]
	rows        int
	troubled    bool
}

func (s *service) include(e *endpoint) {
	s.Count, s.Dead, s.Muted = s.Count+1, s.Dead+e.Dead, s.Muted+e.Muted
	s.Uncounted, s.troubled = s.Uncounted || e.Uncounted, s.troubled || e.troubled()
	s.Endpoints.Items = append(s.Endpoints.Items, e)
	for _, stage := range e.Stages {
		s.add(stage.load)
		s.rows++
	}
}

func (m *Monitor) overview(r *http.Request) (page, error) {
	return page{Template: "overview", Title: "Overview", Tab: "./", Live: true, Body: newOverview(m.survey(r.Context()), r.Form.Get("q"))}, nil
}

func newOverview(f fabric, filter string) overviewPage {
	p := overviewPage{sources: f.sources, Filter: filter, Work: work{Unknown: !f.Heard}}
	p.Healthy = len(f.troubles) == 0 && len(f.endpoints) > 0 && !f.Outage
	f.endpoints = slices.DeleteFunc(f.endpoints, func(e *endpoint) bool { return !e.matches(filter) })
	p.Troubles = shortlist(f.troubles, func(t trouble) bool {
		_, found := slices.BinarySearchFunc(f.endpoints, t.Endpoint, func(e *endpoint, id string) int { return cmp.Compare(e.ID, id) })
		return found || containsFold(filter, t.Subject)
	})
	p.Replicas = firstOf(matchingReplicas(f.replicas, filter), maxRows/3)
	p.Others = firstOf(slices.DeleteFunc(f.others, func(q admin.Queue) bool { return q.Depth() == 0 || !containsFold(filter, q.Name) }), maxRows/3)

	var services []*service
	for _, e := range f.endpoints {
		if len(services) == 0 || services[len(services)-1].Name != e.Service() {
			services = append(services, &service{Name: e.Service()})
		}
		services[len(services)-1].include(e)
		p.Total.include(e)
		p.Work.include(e)
	}
	troubleFirst(services, func(s *service) bool { return s.troubled })
	p.Services = firstOf(services, maxRows)

	// With too many for a page, one line a service shows more than the first few in full.
	onlyTrouble := p.Total.rows > maxRows && len(services) > 1
	room := maxRows
	for _, s := range p.Services.Items {
		all := s.Endpoints.Items
		troubleFirst(all, (*endpoint).troubled)
		fit := 0
		for ; fit < len(all) && room > 0 && (!onlyTrouble || all[fit].troubled()); fit++ {
			room -= len(all[fit].Stages)
		}
		s.Endpoints = firstOf(all, fit)
		p.Folded += s.Endpoints.Omitted
	}
	return p
}

func matchingReplicas(all []mats.Description, filter string) (matching []replica) {
	for _, d := range all {
		if containsFold(filter, d.App, d.Replica) || slices.ContainsFunc(d.Stages, func(s mats.StageDescription) bool { return containsFold(filter, s.ID) }) {
			matching = append(matching, replica{d, admin.NotReady(d)})
		}
	}
	return matching
}

func troubleFirst[T any](items []T, troubled func(T) bool) {
	var bad, good []T
	for _, item := range items {
		if troubled(item) {
			bad = append(bad, item)
		} else {
			good = append(good, item)
		}
	}
	copy(items, append(bad, good...))
}
