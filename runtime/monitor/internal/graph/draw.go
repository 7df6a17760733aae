package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// A Drawing is a graph's shape for Graphviz, and its words apart from that. DOT holds
// only numbers and placeholders, so no name is ever parsed as DOT or SVG, and it stays
// the same while only counts change.
type Drawing struct {
	DOT string `json:"dot"`
	// Marks are by the ids of the SVG's elements.
	Marks map[string]mark `json:"marks"`
}

// A mark is what the browser writes on a node, an edge or a cluster.
type mark struct {
	Lines []string `json:"lines,omitempty"`
	Title string   `json:"title"`
	Class string   `json:"class"`
	Link  string   `json:"link,omitempty"`
}

const (
	dotPreamble = `digraph {
graph [newrank=true nodesep=0.3 ranksep=0.22 pad=0.1 bgcolor=transparent]
node [shape=box height=0.36 margin="0.12,0.04" fontname=Courier fontsize=12]
edge [arrowsize=0.7 fontname=Courier fontsize=11]
`
	// edgeLabel has room for a line of errors and, next to the arrow, one of counts.
	edgeLabel = `xxxxxxxxxxxxxxxxxxxxxxxx\lx\l`
	maxName   = 48
)

var dotShapes = map[placeKind]string{placeApp: "style=rounded", placeTopic: "shape=ellipse margin=0"}

type drawer struct {
	dot   strings.Builder
	marks map[string]mark
	nodes map[place]string
}

// mark returns the id of a new element.
func (p *drawer) mark(m mark) string {
	id := fmt.Sprint("g", len(p.marks))
	p.marks[id] = m
	return id
}

// Draw returns the zero Drawing for a view without hops.
func Draw(v View) Drawing {
	if len(v.Hops.Items) == 0 {
		return Drawing{}
	}
	p := &drawer{marks: map[string]mark{}, nodes: map[place]string{}}
	p.dot.WriteString(dotPreamble)
	p.drawPlaces(v.Hops.Items)
	p.drawHops(v.Hops.Items)
	return Drawing{p.dot.String() + "}\n", p.marks}
}

// drawPlaces keeps the stages of a service together.
func (p *drawer) drawPlaces(hops []hop) {
	stages := map[string][]string{}
	for _, h := range hops {
		for _, at := range []place{h.From, h.Topic, h.To} {
			if at.Kind == "" || p.nodes[at] != "" {
				continue
			}
			label := display.Shorten(display.FirstLine(at.Name), maxName)
			id := p.mark(mark{Lines: []string{label}, Title: display.Visible(at.Name), Class: string(at.Kind), Link: at.Link()})
			p.nodes[at] = id
			placeholder := strings.Repeat("x", max(1, utf8.RuneCountInString(label)))
			fmt.Fprintf(&p.dot, "%s [id=%[1]s href=\"#\" label=%s %s]\n", id, placeholder, dotShapes[at.Kind])
			if service := display.ServiceOf(at.Name); at.Kind == placeStage {
				stages[service] = append(stages[service], id)
			}
		}
	}
	for _, service := range slices.Sorted(maps.Keys(stages)) {
		if ids := stages[service]; len(ids) > 1 {
			id := p.mark(mark{Title: display.Visible(service), Link: focusLink(service)})
			fmt.Fprintf(&p.dot, "subgraph cluster_%s { graph [id=%[1]s href=\"#\"] %s }\n", id, strings.Join(ids, " "))
		}
	}
}

func (p *drawer) drawHops(hops []hop) {
	published := map[route]bool{}
	for _, h := range hops {
		from := h.From
		if h.Topic.Kind != "" {
			// Only subscribers count events, so this edge has no figures.
			if r := (route{From: h.From, Topic: h.Topic}); !published[r] {
				published[r] = true
				id := p.mark(mark{Title: display.Visible(h.From.Name + " publishes " + h.Topic.Name)})
				fmt.Fprintf(&p.dot, "%s -> %s [id=%s]\n", p.nodes[h.From], p.nodes[h.Topic], id)
			}
			from = h.Topic
		}
		fmt.Fprintf(&p.dot, "%s -> %s [id=%s label=\"%s\"]\n", p.nodes[from], p.nodes[h.To], p.mark(markOf(h)), edgeLabel)
	}
}

func markOf(h hop) mark {
	counts, errs, class := []string{compact(h.Runs), display.Rate(h.Rate) + "/s"}, []string{}, []string{}
	if h.Failed > 0 {
		counts = append(counts, compact(h.Failed)+" failed")
	}
	if h.Retried > 0 {
		errs, class = append(errs, compact(h.Retried)+" retried"), []string{"warn"}
	}
	if h.Dead > 0 {
		errs, class = append(errs, compact(h.Dead)+" dead"), []string{"bad"}
	}
	if h.Rate == 0 {
		class = append(class, "idle")
	} else if h.ErrorRate > 0 {
		class = append(class, "erring")
	}
	return mark{
		// The spaces keep the words off the line.
		Lines: []string{"\u00a0" + strings.Join(errs, " · "), "\u00a0" + strings.Join(counts, " · ")},
		Title: display.Visible(h.From.Name + " → " + h.To.Name), Class: strings.Join(class, " "),
	}
}

// compact takes at most five characters.
func compact(n int64) string {
	if n < 10_000 {
		return humanize.Comma(n)
	}
	value, prefix := humanize.ComputeSI(float64(n))
	return fmt.Sprintf("%.3g%s", min(value, 999), prefix)
}
