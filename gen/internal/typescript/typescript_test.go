package typescript_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/internal/testserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns the standard output of a program that must succeed.
func run(t *testing.T, dir string, input []byte, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.5000s%.5000s", args, err, &stderr, out)
	}
	return out
}

// newProject returns a copy of testdata/project, with the packages that .ci/install-typescript installs.
func newProject(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/project")))
	must(t, os.Symlink(testserver.NodeModules(t, "typescript"), filepath.Join(dir, "node_modules")))
	return dir
}

func generate(t *testing.T, dir, out string) error {
	result, err := gen.Generate(t.Context(), gen.Config{Dir: dir, Patterns: []string{"./..."}})
	if err != nil {
		return err
	}
	if len(result.Diagnostics) > 0 {
		return fmt.Errorf("%s has the diagnostics %v", dir, result.Diagnostics)
	}
	if result, err = result.TypeScript(out); err != nil {
		return err
	}
	return result.Write()
}

func TestOutput(t *testing.T) {
	project := newProject(t)
	systems, err := filepath.Glob("../../../testdata/golden/*")
	if err != nil || len(systems) == 0 {
		t.Fatalf("no golden packages (error: %v)", err)
	}
	var group errgroup.Group
	for _, dir := range append(systems, "../../../testdata/install", "testdata/kinds") {
		group.Go(func() error { return generate(t, dir, filepath.Join(project, "gen", filepath.Base(dir))) })
	}
	must(t, group.Wait())

	// This also fails if it accepts one of the mistakes in misuse.ts.
	run(t, project, nil, "node", "node_modules/typescript/bin/tsc", "--build", "tsconfig.json", "tsconfig.browser.json")

	t.Run("has the comments", func(t *testing.T) {
		for file, want := range map[string]string{
			"types.ts":   "  /** Count is how many. */\n  count: number;\n",
			"clients.ts": "   * An Item is a line of an order.\n",
		} {
			got, err := os.ReadFile(filepath.Join(project, "gen", "kinds", file))
			must(t, err)
			if !strings.Contains(string(got), want) {
				t.Errorf("%s lacks %q:\n%s", file, want, got)
			}
		}
	})
	t.Run("converts exactly or refuses", func(t *testing.T) { run(t, project, nil, "node", "out/codec.test.js") })
	t.Run("keeps random values", func(t *testing.T) {
		checkRoundTrip(t, func(lines []byte) []byte { return run(t, project, lines, "node", "out/echo.js") })
	})
}
