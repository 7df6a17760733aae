package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/gotooltest"
	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite the files that scripts compare with")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"matsgen": main})
}

// A script without a go.mod or go.work of its own starts in the module
// example.com/m, which can import this checkout. $CHECKOUT is its directory.
func TestScripts(t *testing.T) {
	root, err := filepath.Abs(checkout)
	must(t, err)
	modCache := shell{}.run(t, "go", "env", "GOMODCACHE")
	params := testscript.Params{
		Dir:                 "testdata/script",
		UpdateScripts:       *update,
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("CHECKOUT", root)
			env.Setenv("GOMODCACHE", modCache)
			env.Setenv("GOFLAGS", "-buildvcs=false")
			env.Setenv("GOPROXY", "off")
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each run under -race idles for a second
			for _, name := range []string{"go.mod", "go.work"} {
				if _, err := os.Stat(filepath.Join(env.WorkDir, name)); err == nil {
					return nil
				}
			}
			return writeModule(env.WorkDir, "example.com/m")
		},
	}
	must(t, gotooltest.Setup(&params))
	testscript.Run(t, params)
}

// writeModule makes dir a module that requires this checkout and all that it
// does, so that the go command has nothing to look up.
func writeModule(dir, path string) error {
	root, err := filepath.Abs(checkout)
	if err != nil {
		return err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return err
		}
		if name == "go.mod" {
			content = bytes.Replace(content, []byte("module "+modulePath), []byte("module "+path), 1)
			content = fmt.Appendf(content, "\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", modulePath, root)
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			return err
		}
	}
	return nil
}

// exits is the script command "exits CODE PROGRAM ARGS...", for a code other than 0.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}
