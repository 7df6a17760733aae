package graph

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestUncalled(t *testing.T) {
	caller, endpoint := Node{Package, "example.com/m"}, Node{Endpoint, "A.b"}
	starts, continues := Edge{From: caller, To: endpoint, Starts: true}, Edge{From: caller, To: endpoint}
	for name, test := range map[string]struct {
		edges []Edge
		want  bool
	}{
		"no edge":                {nil, true},
		"another starts a flow":  {[]Edge{starts}, false},
		"another only continues": {[]Edge{continues}, true},
		"starts, then continues": {[]Edge{starts, continues}, false},
		"it only calls itself":   {[]Edge{{From: endpoint, To: endpoint, Starts: true}}, true},
	} {
		g := New()
		for _, e := range test.edges {
			g.AddEdge(e)
		}
		g.AddNode(endpoint)
		if got := g.Uncalled(endpoint); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
		if g.Uncalled(caller) {
			t.Errorf("%s: a package counts as uncalled", name)
		}
	}
}

func TestNamesStayInTheirLabels(t *testing.T) {
	g := New()
	g.AddEdge(Edge{From: Node{Topic, "A.b"}, To: Node{Subscription, "x\"]\n<b>&"}, Label: `"|`})
	for _, test := range []struct {
		got  string
		want []string
	}{
		{g.Mermaid(), []string{
			`flowchart LR`,
			`  n0{{"A.b"}}`,
			`  n1(["#34;x#92;#34;#93;#92;n#60;b#62;#38;#34;"])`,
			`  n0 -->|"#34;#124;"| n1`,
		}},
		{g.DOT(), []string{
			`digraph {`,
			`  rankdir=LR`,
			`  n0 [label="A.b", shape=hexagon]`,
			`  n1 [label="\"x\\\"]\\n<b>&amp;\"", shape=oval]`,
			`  n0 -> n1 [label="\"|"]`,
			`}`,
		}},
	} {
		if diff := cmp.Diff(strings.Join(test.want, "\n")+"\n", test.got); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
}
