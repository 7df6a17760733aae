package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A hosting is a stage that an app hosts, with its topic if it is a subscription.
type hosting struct{ app, stage, topic string }

// Focus keeps the edges that touch a service, an endpoint, a stage, a topic or an app,
// whatever the case of its name. An app has the edges of the stages that it hosts, and
// "Order.place:Start" is only the first stage. The empty name keeps all.
//
// The error is for a name that the replicas do not know. One that is only idle has
// no edges, and no error.
func (g Graph) Focus(name string) (Graph, error) {
	if name == "" {
		return g, nil
	}
	same := func(other string) bool { return strings.EqualFold(other, name) }
	var known []string
	hosted := map[string]bool{}
	for _, h := range g.hostings {
		known = append(append(append(known, h.app), namesOf(h.stage)...), namesOf(h.topic)...)
		hosted[h.stage] = hosted[h.stage] || same(h.app)
	}
	within := func(id string) bool { return hosted[id] || slices.ContainsFunc(namesOf(id), same) }
	all := g.Edges
	g.Edges = slices.DeleteFunc(slices.Clone(all), func(e Edge) bool { return !within(e.Sender()) && !within(e.To) && !within(e.Topic) })
	if len(g.Edges) > 0 || !g.described || slices.ContainsFunc(known, same) {
		return g, nil
	}
	for _, e := range all {
		known = append(known, e.Sender())
	}
	return g, fmt.Errorf("the running replicas know no service, endpoint, stage, topic or app named %q%s", flow.Cut(name, 2*flow.MaxEndpointID), suggestion(name, known))
}

// namesOf returns the names that cover a stage, a topic or an app.
func namesOf(id string) []string {
	if id == "" {
		return nil
	}
	service, _, _ := strings.Cut(id, ".")
	if endpoint := flow.EndpointOf(id); endpoint != id {
		return []string{service, endpoint, id}
	}
	return []string{service, id, id + ":Start"}
}

// suggestion offers the nearest name, if that is within a slip or two.
func suggestion(name string, known []string) (text string) {
	limit := min(2, len(name)/3+1)
	slices.Sort(known)
	for _, other := range slices.Compact(known) {
		if max(len(name)-len(other), len(other)-len(name)) > limit {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other)); d <= limit {
			text, limit = fmt.Sprintf("; did you mean %q?", other), d-1
		}
	}
	return text
}
