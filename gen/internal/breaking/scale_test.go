package breaking_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/gen"
)

// The request has 2^300 paths to its last type, so this ends only if each stage
// visits a type once.
func TestSharedTypesCostNoMoreThanTheirNumber(t *testing.T) {
	const depth = 300
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "go.mod"), "module example.com/p\n\ngo 1.26\n")
	endWith := func(field string) {
		var src strings.Builder
		src.WriteString("package p\n\n//mats:request A.b\n")
		for i := range depth {
			fmt.Fprintf(&src, "type T%d struct{ A *T%d; B map[string][]T%[2]d }\n", i, i+1)
		}
		fmt.Fprintf(&src, "type T%d struct{ %s }\n", depth, field)
		writeFile(t, filepath.Join(dir, "p.go"), src.String())
	}

	endWith("x int")
	refused, err := gen.Generate(t.Context(), gen.Config{Dir: dir})
	must(t, err)
	if got := refused.Diagnostics; len(got) != 1 || !strings.HasPrefix(got[0].Message, "T0.A.A.A.A.A.….A.A.A.A.A.x is unexported") {
		t.Errorf("got the diagnostics %v, want one with a short path", got)
	}

	endWith("X int")
	before := generate(t, dir)
	must(t, before.Write())
	lock, err := os.ReadFile(filepath.Join(dir, "mats.lock"))
	must(t, err)
	document, err := before.AsyncAPI(t.Context(), gen.AsyncAPIInfo{})
	must(t, err)
	if len(lock) > 50*depth || len(document) > 1500*depth {
		t.Errorf("the lock has %d bytes, and the document %d", len(lock), len(document))
	}

	commitAll(t, dir)
	endWith("X string")
	if got := len(compare(t, dir)); got != 1 {
		t.Errorf("got %d breaks, want 1", got)
	}
}
