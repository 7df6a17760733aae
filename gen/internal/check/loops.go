package check

import (
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// GotoLoops reports each goto that can lead back to its own flow through
// others. A flow may go to itself: that starts it afresh, in plain sight.
func GotoLoops(pkgs []*model.Package) diag.List {
	gotos := make(map[*model.Endpoint][]model.Goto)
	for _, pkg := range pkgs {
		for _, flow := range pkg.Flows {
			gotos[flow.Endpoint] = append(gotos[flow.Endpoint], flow.Gotos...)
		}
	}
	var problems diag.List
	for from, own := range gotos {
		for _, g := range own {
			if chain := gotoChain(gotos, g.Target, from, make(map[*model.Endpoint]bool)); len(chain) > 1 {
				problems.Addf(g.TargetPos, "goto loop: %s goes to %s; remove a goto, and repeat within one flow by entering a stage again",
					from.ID, strings.Join(chain, ", which goes to "))
			}
		}
	}
	return problems
}

// gotoChain returns the ids on a way between two endpoints, with both its ends, or nil.
func gotoChain(gotos map[*model.Endpoint][]model.Goto, from, to *model.Endpoint, seen map[*model.Endpoint]bool) []string {
	if from == to {
		return []string{to.ID}
	}
	if seen[from] {
		return nil
	}
	seen[from] = true
	for _, g := range gotos[from] {
		if rest := gotoChain(gotos, g.Target, to, seen); rest != nil {
			return slices.Insert(rest, 0, from.ID)
		}
	}
	return nil
}
