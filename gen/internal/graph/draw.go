package graph

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Names appear only in labels, and escaped, so that none can add to the drawing.

var shapes = map[Kind]struct{ mermaid, dot string }{
	Package:      {`[/"%s"/]`, "parallelogram"},
	Endpoint:     {`["%s"]`, "box"},
	Topic:        {`{{"%s"}}`, "hexagon"},
	Subscription: {`(["%s"])`, "oval"},
}

const uncalledNote = " (not called)"

// label returns the name of n and its note, each escaped.
func (g *Graph) label(n Node, escape func(string) string) string {
	if note := g.notes[n]; note != "" {
		return escape(n.Name) + " (" + escape(note) + ")"
	}
	return escape(n.Name)
}

// Mermaid returns the graph as a Mermaid flowchart.
func (g *Graph) Mermaid() string {
	nodes, edges, number := g.sorted()
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for i, n := range nodes {
		label, style := g.label(n, mermaidText), ""
		if g.Uncalled(n) {
			label, style = label+uncalledNote, fmt.Sprintf("  style n%d stroke-dasharray: 4\n", i)
		}
		fmt.Fprintf(&out, "  n%d%s\n%s", i, fmt.Sprintf(shapes[n.Kind].mermaid, label), style)
	}
	for _, e := range edges {
		fmt.Fprintf(&out, "  n%d -->|\"%s\"| n%d\n", number[e.From], mermaidText(e.Label), number[e.To])
	}
	return out.String()
}

// mermaidText writes as an entity whatever Mermaid, Markdown or HTML could take for syntax.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range visible(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ./-", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}

// DOT returns the graph in the language of Graphviz.
func (g *Graph) DOT() string {
	nodes, edges, number := g.sorted()
	var out strings.Builder
	out.WriteString("digraph {\n  rankdir=LR\n")
	for i, n := range nodes {
		label, style := g.label(n, dotText), ""
		if g.Uncalled(n) {
			label, style = label+uncalledNote, ", style=dashed"
		}
		fmt.Fprintf(&out, "  n%d [label=\"%s\", shape=%s%s]\n", i, label, shapes[n.Kind].dot, style)
	}
	for _, e := range edges {
		fmt.Fprintf(&out, "  n%d -> n%d [label=\"%s\"]\n", number[e.From], number[e.To], dotText(e.Label))
	}
	out.WriteString("}\n")
	return out.String()
}

var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

func dotText(text string) string { return dotEscapes.Replace(visible(text)) }

// visible quotes text that is empty or has characters that do not print.
func visible(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
