package breaking_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/gen"
)

// A change is an edit of one package, and what it breaks.
type change struct {
	name string
	// source follows the imports. In it, the first segment of each id is "S".
	source string
	// shared is the source of a package without directives, which source knows as "shared".
	shared string
	edits  []string // old and new text, in pairs
	want   []string // the rule and the key of each finding
}

func (c change) write(t *testing.T, root string, i int, edited bool) {
	t.Helper()
	dir := fmt.Sprint("p", i)
	for j := 0; j < len(c.edits); j += 2 {
		if !strings.Contains(c.source+c.shared, c.edits[j]) {
			t.Fatalf("%s: the source has no %q", c.name, c.edits[j])
		}
	}
	for name, source := range map[string]string{dir: c.source, dir + "/shared": c.shared} {
		if edited {
			source = strings.NewReplacer(c.edits...).Replace(source)
		}
		header := "package " + filepath.Base(name) + "\n"
		for _, path := range []string{
			"bytes", "encoding/json", "errors", "fmt", "strconv", "strings", "time",
			"github.com/matsgen/matsgen/runtime/mats", "example.com/m/" + dir + "/shared",
		} {
			if strings.Contains(source, filepath.Base(path)+".") {
				header += fmt.Sprintf("import %q\n", path)
			}
		}
		source = strings.NewReplacer(" S.", " "+dir+".", "=S.", "="+dir+".", `"S.`, `"`+dir+".", "´", "`").Replace(source)
		writeFile(t, filepath.Join(root, name, "source.go"), header+source+"\n")
	}
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o777))
	must(t, os.WriteFile(name, []byte(content), 0o666))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func generate(t *testing.T, dir string, patterns ...string) *gen.Result {
	t.Helper()
	result, err := gen.Generate(t.Context(), gen.Config{Dir: dir, Patterns: patterns})
	must(t, err)
	if len(result.Diagnostics) > 0 {
		t.Fatal(result.Diagnostics)
	}
	return result
}

// commitAll makes dir a git repository with one commit.
func commitAll(t *testing.T, dir string) {
	t.Helper()
	for _, args := range []string{"init -q", "add .", "-c user.name=T -c user.email=t@example.com commit -qm before"} {
		cmd := exec.CommandContext(t.Context(), "git", strings.Fields(args)...)
		cmd.Dir = dir
		cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") }), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
		must(t, cmd.Run())
	}
}

// compare returns how the packages in dir break those of the last commit.
func compare(t *testing.T, dir string) []gen.Break {
	t.Helper()
	comparison, err := gen.Compare(t.Context(), gen.Config{Dir: dir, Patterns: []string{"./..."}}, "HEAD")
	must(t, err)
	if len(comparison.Diagnostics) > 0 {
		t.Fatal(comparison.Diagnostics)
	}
	return comparison.Breaks
}

// judge commits the packages as they were, edits them all, and compares. It costs
// as little for many changes as for one.
func judge(t *testing.T, changes []change) {
	t.Helper()
	t.Parallel()
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "go.mod"), "module example.com/m\n\ngo 1.26\n")
	var alone []string
	for i, c := range changes {
		c.write(t, root, i, false)
		alone = append(alone, fmt.Sprint("./p", i))
	}
	must(t, generate(t, root, "./...").Write())
	commitAll(t, root)
	// The shared packages now come from export data, which must make no difference.
	stale, err := generate(t, root, alone...).Changes()
	must(t, err)
	for _, file := range stale {
		t.Errorf("%s depends on the patterns:\n%s\n%s", file.Path, file.Old, file.New)
	}

	for i, c := range changes {
		c.write(t, root, i, true)
	}
	breaks := compare(t, root)
	for i, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			var got []string
			for _, f := range breaks {
				if key, ok := strings.CutPrefix(f.Key, fmt.Sprintf("p%d.", i)); ok {
					got = append(got, f.Rule+" S."+key)
					t.Log(f.Change)
				}
			}
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(c.want))) {
				before, _ := os.ReadFile(filepath.Join(root, fmt.Sprint("p", i), "mats.lock"))
				t.Errorf("got %q, want %q; the lock was:\n%s", got, c.want, before)
			}
		})
	}
}

func list(words ...string) []string { return words }

// holding returns the source of a request whose field F has a type and a tag.
func holding(field, declarations string) string {
	return "//mats:request S.a\ntype R struct {\nF " + field + "\n}\n" + declarations
}

func onField(rule string) []string { return list(rule + " S.a/request/F") }
