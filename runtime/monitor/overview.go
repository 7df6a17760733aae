package monitor

import (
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
	Services part[*service]
	// Folded counts the endpoints that only their service's totals stand for.
	Folded   int
	Replicas part[mats.Description]
	Others   part[admin.Queue]
}

type service struct {
	Name string
	load
	Dead, Muted int
	Count       int
	Endpoints   part[*endpoint]
	rows        int
	troubled    bool
}

func (s *service) include(e *endpoint) {
	s.Count, s.Dead, s.Muted, s.troubled = s.Count+1, s.Dead+e.Dead, s.Muted+e.Muted, s.troubled || e.troubled()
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
	f.endpoints = slices.DeleteFunc(f.endpoints, func(e *endpoint) bool { return !e.matches(filter) })
	f.replicas = slices.DeleteFunc(slices.Clone(f.replicas), func(d mats.Description) bool {
		return !containsFold(filter, d.App, d.Replica) &&
			!slices.ContainsFunc(d.Stages, func(s mats.StageDescription) bool { return containsFold(filter, s.ID) })
	})
	f.others = slices.DeleteFunc(f.others, func(q admin.Queue) bool { return q.Depth() == 0 || !containsFold(filter, q.Name) })
	p := overviewPage{sources: f.sources, Filter: filter, Troubles: troubles(f), Replicas: firstOf(f.replicas, maxRows/3), Others: firstOf(f.others, maxRows/3)}

	var services []*service
	for _, e := range f.endpoints {
		if len(services) == 0 || services[len(services)-1].Name != e.Service() {
			services = append(services, &service{Name: e.Service()})
		}
		services[len(services)-1].include(e)
		p.Total.include(e)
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
