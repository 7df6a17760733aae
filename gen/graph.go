package gen

import (
	"context"
	"go/token"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/graph"
)

// A GraphFormat is a language in which to draw a graph.
type GraphFormat int

// The formats are a Mermaid flowchart, and the language of Graphviz.
const (
	Mermaid GraphFormat = iota
	DOT
)

// Graph draws who calls whom in the packages.
func (r *Result) Graph(ctx context.Context, format GraphFormat) (string, error) {
	_, index, err := r.index(ctx)
	if err != nil {
		return "", err
	}
	g := index.Graph(r.packages)
	if format == DOT {
		return g.DOT(), nil
	}
	return g.Mermaid(), nil
}

// Uncalled returns a diagnostic for each endpoint of the packages that none of them calls.
func (r *Result) Uncalled(ctx context.Context) ([]Diagnostic, error) {
	_, index, err := r.index(ctx)
	if err != nil {
		return nil, err
	}
	g := index.Graph(r.packages)
	declared := make(map[string]token.Position)
	for _, pkg := range r.packages {
		for _, flow := range pkg.Flows {
			if _, ok := declared[flow.Endpoint.ID]; !ok {
				declared[flow.Endpoint.ID] = flow.Pos
			}
		}
		for _, e := range pkg.Endpoints {
			declared[e.ID] = e.Pos
		}
	}
	var findings diag.List
	for id, pos := range declared {
		if g.Uncalled(graph.Node{Kind: graph.Endpoint, Name: id}) {
			findings.Addf(pos, "nothing in these packages calls %s; remove it, unless its callers are elsewhere", id)
		}
	}
	return findings.Sorted(r.analysis.dir), nil
}
