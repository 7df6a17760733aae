package gen

import (
	"flag"
	"fmt"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	testdata = "../testdata"
	golden   = testdata + "/golden"
)

func generate(t *testing.T, dir string, patterns ...string) *Result {
	t.Helper()
	result, err := Generate(t.Context(), Config{Dir: dir, Patterns: patterns})
	must(t, err)
	return result
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// extract writes the archive's files to a new module, and returns its directory.
func extract(t *testing.T, archive *txtar.Archive) string {
	t.Helper()
	dir := t.TempDir()
	files, err := txtar.FS(archive)
	must(t, err)
	must(t, os.CopyFS(dir, files))
	must(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/m\n\ngo 1.26\n"), 0o666))
	return dir
}

func TestGoldenPackagesAreCurrentAndPassVet(t *testing.T) {
	result := generate(t, golden, "./...")
	if len(result.files) == 0 {
		t.Fatalf("no files; diagnostics: %v", result.Diagnostics)
	}
	if *update {
		must(t, result.Write())
	}
	for _, file := range result.files {
		want, err := os.ReadFile(file.Path)
		must(t, err)
		if diff := cmp.Diff(string(want), string(file.Content)); diff != "" {
			t.Errorf("%s differs; if that is intended, run go test ./gen -update (-want +got):\n%s", file.Path, diff)
		}
		if filepath.Ext(file.Path) != ".go" {
			continue
		}
		if formatted, err := format.Source(file.Content); err != nil || !slices.Equal(formatted, file.Content) {
			t.Errorf("%s is not gofmt-clean (error: %v)", file.Path, err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), "go", "vet", golden+"/...").CombinedOutput(); err != nil {
		t.Errorf("go vet: %v\n%s", err, out)
	}
}

func TestMisuseOfGeneratedCodeDoesNotCompile(t *testing.T) {
	const file = testdata + "/miscompile/misuse.go"
	src, err := os.ReadFile(file)
	must(t, err)
	out, _ := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-e", file).CombinedOutput()

	marked := 0
	for i, line := range strings.Split(string(src), "\n") {
		if _, want, ok := strings.Cut(line, "// want: "); ok {
			marked++
			if !regexp.MustCompile(fmt.Sprintf(`misuse.go:%d:\d+: .*%s`, i+1, want)).Match(out) {
				t.Errorf("line %d did not fail with %q", i+1, want)
			}
		}
	}
	if got := strings.Count(string(out), "misuse.go:"); got != marked || t.Failed() {
		t.Errorf("got %d compile errors, want %d:\n%s", got, marked, out)
	}
}

// The comment of each archive is the diagnostics that its files should give.
func TestDiagnostics(t *testing.T) {
	names, err := filepath.Glob(testdata + "/diagnostics/*.txtar")
	if err != nil || len(names) == 0 {
		t.Fatalf("no archives (error: %v)", err)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(name)
			must(t, err)
			result := generate(t, extract(t, archive), "./...")
			if len(result.files) > 0 {
				t.Errorf("got %d files, want none", len(result.files))
			}
			var got strings.Builder
			for _, d := range result.Diagnostics {
				d.Pos.Filename = filepath.ToSlash(d.Pos.Filename)
				fmt.Fprintln(&got, d)
			}
			if *update {
				archive.Comment = []byte(got.String())
				must(t, os.WriteFile(name, txtar.Format(archive), 0o666))
			}
			if diff := cmp.Diff(string(archive.Comment), got.String()); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestOutputDependsOnNeitherRunNorDirectoryNorPatterns(t *testing.T) {
	flow := "package flow\n\n//mats:request Flow.run\n//mats:state Flow.run\n"
	var archive txtar.Archive
	for i := range 10 {
		flow += fmt.Sprintf("//mats:stage S%d calls S%[1]d.op\n//mats:request Own%[1]d.op%[1]d\n", i)
		archive.Files = append(archive.Files, txtar.File{
			Name: fmt.Sprintf("p%d/dto/dto.go", i),
			Data: fmt.Appendf(nil, "package dto\n\n//mats:request S%d.op\n//mats:reply S%[1]d.op\ntype T int\n", i),
		})
	}
	archive.Files = append(archive.Files, txtar.File{Name: "flow/flow.go", Data: []byte(flow + "type T int\n")})
	dirs := []string{extract(t, &archive), extract(t, &archive)}

	all := generate(t, dirs[0], "./...")
	if len(all.packages) != 11 {
		t.Fatalf("got %d packages, want 11; diagnostics: %v", len(all.packages), all.Diagnostics)
	}
	for run := range 20 {
		alone := generate(t, dirs[run%2], "./flow")
		for i, file := range alone.files {
			if diff := cmp.Diff(string(all.files[i].Content), string(file.Content)); diff != "" {
				t.Fatalf("run %d differs:\n%s", run, diff)
			}
		}
		if len(alone.files) == 0 {
			t.Fatalf("run %d gave no files: %v", run, alone.Diagnostics)
		}
	}
}

// The packages that hold the aliases are neither generated for nor imported.
func TestTypesAgreeThroughAliasesInOtherPackages(t *testing.T) {
	const files = `
-- flow/flow.go --
package flow

//mats:request Flow.run
//mats:state Flow.run
//mats:stage Get calls A.get undo=B.undo
type T int
-- page/page.go --
package page

type Of[T any] []T
-- a/a.go --
package a

import "example.com/m/page"

//mats:request A.get
//mats:reply A.get
type Bytes = page.Of[byte]

var _ = NewAClient
-- b/b.go --
package b

import "example.com/m/page"

type element = %s

//mats:request B.undo
type undo = page.Of[element]
`
	for element, want := range map[string]int{"uint8": 0, "int8": 1} {
		result := generate(t, extract(t, txtar.Parse(fmt.Appendf(nil, files, element))), "./flow")
		if len(result.Diagnostics) != want {
			t.Errorf("%s: got %v, want %d diagnostics", element, result.Diagnostics, want)
		}
	}
}

func TestDirectivesAsPeopleTypeThem(t *testing.T) {
	const plain = "package p\n\n// T is a thing.\n//\n//mats:request A.b as=C\n//mats:state A.b\n//mats:stage X takes T\ntype T int\n"
	content := func(src string) string {
		result := generate(t, extract(t, &txtar.Archive{Files: []txtar.File{{Name: "p.go", Data: []byte(src)}}}))
		if len(result.files) == 0 {
			t.Fatalf("no output for %q: %v", src, result.Diagnostics)
		}
		return string(result.files[0].Content)
	}
	want := content(plain)
	for name, src := range map[string]string{
		"CRLF":           strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":            "\uFEFF" + plain,
		"extra blanks":   strings.ReplaceAll(plain, " A.b", "\t A.b  "),
		"remark":         strings.Replace(plain, "takes T", `takes T // it's "next`, 1),
		"no-break space": strings.ReplaceAll(plain, " A.b", "\u00a0A.b"),
		"grouped":        strings.NewReplacer("// T", "type (\n// T", "type T int", "T int\nU int\n)").Replace(plain),
	} {
		if diff := cmp.Diff(want, content(src)); diff != "" {
			t.Errorf("%s changes the output:\n%s", name, diff)
		}
	}
}
