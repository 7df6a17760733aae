// Package graph chooses what to show of the traffic, and draws that for Graphviz.
package graph

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// maxHops is about as many as a reader can follow.
const maxHops = 60

// A placeKind is also the CSS class of its node.
type placeKind string

const (
	placeApp     placeKind = "app"
	placeStage   placeKind = "stage"
	placeTopic   placeKind = "topic"
	placeService placeKind = "service"
)

// A place is where messages come from or go to.
type place struct {
	Kind placeKind
	Name string
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.Name, other.Name), cmp.Compare(p.Kind, other.Kind))
}

func (p place) Link() string {
	if p.Kind == placeStage {
		return display.EndpointLink(display.EndpointOf(p.Name))
	}
	return focusLink(p.Name)
}

func focusLink(name string) string { return "traffic?focus=" + url.QueryEscape(name) }

// A route has a Topic only if its messages go by way of one.
type route struct{ From, Topic, To place }

func (r route) compare(other route) int {
	return cmp.Or(r.From.compare(other.From), r.To.compare(other.To), r.Topic.compare(other.Topic))
}

// A hop is a route with the runs that it led to.
type hop struct {
	route
	Runs, Failed, Retried, Dead int64
	Rate, ErrorRate             float64
}

func (h hop) severity() int64 { return 2*min(h.Dead, 1) + min(h.Retried, 1) }

// A View is as much of the traffic as one graph can show.
type View struct {
	// Hops are those with errors and then the busiest, sorted by route.
	Hops display.Part[hop]
	// Folded says that each service is one place.
	Folded   bool
	Services display.Part[string]
	// Unknown is set if the replicas know nothing by the name in focus.
	Unknown error
}

// NewView keeps what touches the name in focus, or all if that is empty.
func NewView(traffic admin.Graph, focus string) View {
	stages, services := map[string]bool{}, map[string]bool{}
	for _, e := range traffic.Edges {
		if !e.Caller {
			stages[e.To], services[display.ServiceOf(e.To)] = true, true
		}
	}
	focused, unknown := traffic.Focus(focus)
	var hops []hop
	for _, e := range focused.Edges {
		hops = append(hops, hop{routeOf(e, stages), e.Runs(), e.Failed, e.Retried, e.DeadLettered, e.Rate, e.ErrorRate})
	}
	v := View{Folded: focus == "" && len(hops) > maxHops && len(services) > 1, Services: display.FirstOf(slices.Sorted(maps.Keys(services)), display.MaxRows), Unknown: unknown}
	if v.Folded {
		hops = fold(hops)
	}
	slices.SortFunc(hops, func(a, b hop) int {
		return cmp.Or(cmp.Compare(b.severity(), a.severity()), cmp.Compare(magnitude(b.Runs), magnitude(a.Runs)), a.compare(b.route))
	})
	v.Hops = display.FirstOf(hops, maxHops)
	slices.SortFunc(v.Hops.Items, func(a, b hop) int { return a.compare(b.route) })
	return v
}

// magnitude ranks hops coarsely, or those that are about as busy would keep
// displacing each other, and the graph would never hold still.
func magnitude(runs int64) int { return len(strconv.FormatInt(runs, 10)) }

func routeOf(e admin.Edge, stages map[string]bool) route {
	r := route{From: place{placeApp, e.Sender()}, To: place{placeStage, e.To}}
	// An app's name may look like an endpoint's.
	if stages[e.From] || strings.Contains(e.From, ":") {
		r.From.Kind = placeStage
	}
	if e.Caller {
		r.To.Kind = placeApp
	}
	if e.Topic != "" {
		r.Topic = place{placeTopic, e.Topic}
	}
	return r
}

// fold sums hops by service.
func fold(hops []hop) []hop {
	owner := func(p place) place {
		if p.Kind == placeStage {
			return place{placeService, display.ServiceOf(p.Name)}
		}
		return p
	}
	sums := map[route]hop{}
	for _, h := range hops {
		r := route{From: owner(h.From), To: owner(h.To)}
		s := sums[r]
		sums[r] = hop{r, s.Runs + h.Runs, s.Failed + h.Failed, s.Retried + h.Retried, s.Dead + h.Dead, s.Rate + h.Rate, s.ErrorRate + h.ErrorRate}
	}
	return slices.Collect(maps.Values(sums))
}
