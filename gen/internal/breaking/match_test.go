package breaking

import (
	"fmt"
	"testing"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// The types are all alike, so only a search by operation finds the new ids.
func TestLargeRenamedServiceIsMatchedByOperation(t *testing.T) {
	service := func(name string) (c catalog) {
		var pkg model.Package
		for i := range 5000 {
			pkg.Endpoints = append(pkg.Endpoints, &model.Endpoint{ID: fmt.Sprint(name, ".op", i), Request: model.Type{Shape: &model.Shape{Kind: model.Bool}}})
		}
		c.add("dir", &pkg)
		return c
	}
	m := &matcher{old: service("Old"), now: service("New")}
	for i, old := range m.old.all {
		if got := m.renamed(old); got != m.now.all[i] {
			t.Fatalf("%s was matched with %v", old.id, got)
		}
	}
}
