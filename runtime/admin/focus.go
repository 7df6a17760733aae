package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// A hostedStage is a stage that an app hosts, with its topic if it is a subscription.
type hostedStage struct{ app, stage, topic string }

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
	ofApp := map[string]bool{}
	for _, h := range g.hosted {
		known = append(append(append(known, h.app), namesOf(h.stage)...), namesOf(h.topic)...)
		ofApp[h.stage] = ofApp[h.stage] || same(h.app)
	}
	within := func(id string) bool { return ofApp[id] || slices.ContainsFunc(namesOf(id), same) }
	all := g.Edges
	g.Edges = slices.DeleteFunc(slices.Clone(all), func(e Edge) bool { return !within(e.Sender()) && !within(e.To) && !within(e.Topic) })
	if len(g.Edges) > 0 || !g.described || slices.ContainsFunc(known, same) {
		return g, nil
	}
	for _, e := range all {
		known = append(known, e.Sender())
	}
	hint := nearest(name, known, min(2, len(name)/3+1))
	if hint != "" {
		hint = fmt.Sprintf("; did you mean %q?", hint)
	}
	return g, fmt.Errorf("the running replicas know no service, endpoint, stage, topic or app named %q%s", printable.Cut(name, 2*flow.MaxEndpointID), hint)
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

// nearest returns the known name that takes the fewest edits, if at most limit, whatever the case.
func nearest(name string, known []string, limit int) (best string) {
	slices.Sort(known)
	for _, other := range slices.Compact(known) {
		if max(len(name)-len(other), len(other)-len(name)) > limit {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other)); d <= limit {
			best, limit = other, d-1
		}
	}
	return best
}
