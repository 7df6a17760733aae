package breaking

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/asyncapi"
	"github.com/matsgen/matsgen/gen/lock"
	"github.com/matsgen/matsgen/gen/model"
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

// The request has 2^300 paths to its last type, so this ends only if each stage
// visits a type once.
func TestSharedTypesCostNoMoreThanTheirNumber(t *testing.T) {
	const depth = 300
	generate := func(last string) *gen.Result {
		var src strings.Builder
		src.WriteString("package p\n\n//mats:request A.b\n")
		for i := range depth {
			fmt.Fprintf(&src, "type T%d struct{ A *T%d; B map[string][]T%[2]d }\n", i, i+1)
		}
		fmt.Fprintf(&src, "type T%d struct{ %s }\n", depth, last)
		dir := t.TempDir()
		for name, content := range map[string]string{"go.mod": "module example.com/p\n\ngo 1.26\n", "p.go": src.String()} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		result, err := gen.Generate(t.Context(), gen.Config{Dir: dir})
		if err != nil {
			t.Fatal(err)
		}
		return result
	}

	if got := generate("x int").Diagnostics; len(got) != 1 || !strings.HasPrefix(got[0].Message, "T0.A.A.A.A.A.….A.A.A.A.A.x is unexported") {
		t.Errorf("got the diagnostics %v, want one with a short path", got)
	}

	before := generate("X int").Packages
	content := lock.Format(before[0])
	document, err := asyncapi.Document(asyncapi.Info{}, before)
	if err != nil || len(content) > 50*depth || len(document) > 1500*depth {
		t.Errorf("the lock has %d bytes, and the document %d (error: %v)", len(content), len(document), err)
	}

	old, err := lock.Parse(content)
	if err != nil {
		t.Fatal(err)
	}
	endpoint := func(pkg *model.Package) *contract { return &contract{endpoint: pkg.Endpoints[0]} }
	if got := countBreaks(endpoint(old), endpoint(generate("X string").Packages[0])); got != 1 {
		t.Errorf("got %d breaks, want 1", got)
	}
}
