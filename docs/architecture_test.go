package docs_test

import (
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

func TestPictureOfThePackagesIsTrue(t *testing.T) {
	page, err := os.ReadFile("architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	lineOf := map[string]int{}
	for i, line := range strings.Split(string(page), "\n") {
		if strings.HasPrefix(line, "│") {
			for name := range strings.FieldsSeq(strings.Trim(line, "│")) {
				lineOf[name] = i
			}
		}
	}
	const runtime = "github.com/matsgen/matsgen/runtime"
	isShown := func(pkg string) bool { return path.Dir(pkg) == runtime || path.Dir(pkg) == runtime+"/internal" }
	all, err := packages.Load(&packages.Config{Context: t.Context(), Mode: packages.NeedName | packages.NeedImports}, runtime+"/...")
	if err != nil {
		t.Fatal(err)
	}
	shown := 0
	for _, pkg := range all {
		if !isShown(pkg.PkgPath) {
			continue
		}
		if shown++; lineOf[pkg.Name] == 0 {
			t.Errorf("the picture lacks %s", pkg.Name)
		}
		for imported := range pkg.Imports {
			if isShown(imported) && lineOf[path.Base(imported)] <= lineOf[pkg.Name] {
				t.Errorf("%s imports %s, which is not on a lower line", pkg.Name, path.Base(imported))
			}
		}
	}
	if shown != len(lineOf) {
		t.Errorf("the picture has %d packages, and the runtime %d", len(lineOf), shown)
	}
}
