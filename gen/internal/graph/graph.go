// Package graph holds who calls whom, and draws it.
package graph

import (
	"cmp"
	"maps"
	"slices"
)

// A Kind is what a node stands for.
type Kind int

// A package stands for its code outside any stage, and is named by its import
// path. The other kinds are named by their ids.
const (
	Package Kind = iota
	Endpoint
	Topic
	Subscription
)

// A Node is something that sends or receives.
type Node struct {
	Kind Kind
	Name string
}

// An Edge says that messages go from one node to another.
type Edge struct {
	From, To Node
	Label    string
	// Starts is unset if the messages only continue flows that are under way.
	Starts bool
}

// A Graph is a set of nodes and edges.
type Graph struct {
	called map[Node]bool // has every node
	edges  map[Edge]bool
	notes  map[Node]string
}

// New returns an empty graph.
func New() *Graph {
	return &Graph{called: make(map[Node]bool), edges: make(map[Edge]bool), notes: make(map[Node]string)}
}

// Note sets a remark to draw after the name of n. It does not add the node.
func (g *Graph) Note(n Node, remark string) { g.notes[n] = remark }

// AddNode adds a node, unless the graph has it.
func (g *Graph) AddNode(n Node) {
	if _, ok := g.called[n]; !ok {
		g.called[n] = false
	}
}

// AddEdge adds an edge and its nodes, unless the graph has them.
func (g *Graph) AddEdge(e Edge) {
	g.AddNode(e.From)
	g.called[e.To] = g.called[e.To] || e.Starts && e.From != e.To
	g.edges[e] = true
}

// Uncalled reports whether n is an endpoint at which no other node starts a flow.
func (g *Graph) Uncalled(n Node) bool { return n.Kind == Endpoint && !g.called[n] }

// sorted returns the nodes and edges in a fixed order, and numbers the nodes.
func (g *Graph) sorted() (nodes []Node, edges []Edge, number map[Node]int) {
	nodes = slices.SortedFunc(maps.Keys(g.called), func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	number = make(map[Node]int, len(nodes))
	for i, n := range nodes {
		number[n] = i
	}
	edges = slices.SortedFunc(maps.Keys(g.edges), func(a, b Edge) int {
		return cmp.Or(number[a.From]-number[b.From], number[a.To]-number[b.To], cmp.Compare(a.Label, b.Label))
	})
	return nodes, edges, number
}
