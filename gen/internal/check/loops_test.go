package check

import (
	"slices"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/gen/internal/model"
)

func TestGotoLoops(t *testing.T) {
	for name, test := range map[string]struct {
		gotos []string // each is FROM>TO
		want  []string
	}{
		"a chain":           {[]string{"A>B", "B>C"}, nil},
		"two ways to one":   {[]string{"A>B", "A>C", "B>D", "C>D"}, nil},
		"a flow to itself":  {[]string{"A>A"}, nil},
		"a way into a loop": {[]string{"A>B", "B>C", "C>B"}, []string{"B goes to C, which goes to B", "C goes to B, which goes to C"}},
	} {
		endpoints := map[string]*model.Endpoint{"A": {ID: "A"}, "B": {ID: "B"}, "C": {ID: "C"}, "D": {ID: "D"}}
		var pkgs []*model.Package
		for _, g := range test.gotos {
			from, to, _ := strings.Cut(g, ">")
			flow := &model.Flow{Endpoint: endpoints[from], Gotos: []model.Goto{{Target: endpoints[to]}}}
			pkgs = append(pkgs, &model.Package{Flows: []*model.Flow{flow}})
		}
		var got []string
		for _, d := range GotoLoops(pkgs) {
			loop, _, _ := strings.Cut(strings.TrimPrefix(d.Message, "goto loop: "), ";")
			got = append(got, loop)
		}
		if slices.Sort(got); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
