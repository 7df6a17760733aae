// Package clienttest_test runs the tests of templates/typescript/connection.ts in Node.js.
package clienttest_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/socket"
	"github.com/matsgen/matsgen/runtime/sqlite"
	"github.com/matsgen/matsgen/templates"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestWithAFakeSocket(t *testing.T) {
	t.Parallel()
	runTests(t, "fake.test.mjs")
}

// This also fails if the process does not exit once its connections are closed.
func TestWithABridge(t *testing.T) {
	t.Parallel()
	runTests(t, "bridge.test.mjs", "BRIDGE_URL="+startBridge(t))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runTests runs a file of testdata, beside connection.mjs and the packages that .ci/install-typescript installs.
func runTests(t *testing.T, file string, env ...string) {
	t.Helper()
	home, _ := os.UserHomeDir()
	tools := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "matsgen", "typescript")
	if _, err := os.Stat(filepath.Join(tools, "installed")); err != nil {
		testserver.Require(t, fmt.Errorf("the package ws is %w; run .ci/install-typescript", testserver.ErrNotInstalled))
	}
	script := api.Transform(templates.Connection, api.TransformOptions{Loader: api.LoaderTS, Target: api.ES2022})
	if len(script.Errors) > 0 {
		t.Fatal(api.FormatMessages(script.Errors, api.FormatMessagesOptions{}))
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	must(t, os.WriteFile(filepath.Join(dir, "connection.mjs"), script.Code, 0o600))
	must(t, os.Symlink(filepath.Join(tools, "node_modules"), filepath.Join(dir, "node_modules")))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", "--test-reporter=spec", file)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
}

type note struct{ For, Text string }

// startBridge returns the address of a bridge that takes any token as a user's name. Notes.echo replies
// with the note, and Notes.post publishes it on Notes.posted. Notes.idle is not hosted, so it never replies.
func startBridge(t *testing.T) string {
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	node, err := mats.New(mats.Config{App: "notes", Broker: memory.New(), Store: store, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	posted := codegen.NewTopic[note](node, "Notes.posted")
	codegen.HostFunc(node, "Notes.echo", func(_ context.Context, _ *mats.Stage, n note) (note, error) {
		if n.Text == "" {
			return n, &mats.Failure{Code: "empty", Message: "the note has no text"}
		}
		return n, nil
	}, nil)
	codegen.HostTerminator(node, "Notes.post", func(ctx context.Context, _ *mats.Stage, n note) error { return posted.Publish(ctx, n) }, nil)

	bridge, err := socket.New(node, socket.Config[string]{
		Authenticate: func(_ context.Context, token string, _ *http.Request) (socket.Identity[string], error) {
			return socket.Identity[string]{ID: token, User: token}, nil
		},
		Limits: socket.Limits{FrameBytes: 1000, Calls: 4},
	})
	must(t, err)
	authorize := func(_ context.Context, user string, n note) (note, error) { return note{user, n.Text}, nil }
	socket.Endpoint(bridge, codegen.NewEndpoint[note, note](node, "Notes.echo"), authorize)
	socket.Endpoint(bridge, codegen.NewEndpoint[note, note](node, "Notes.idle"), authorize)
	socket.Terminator(bridge, codegen.NewTerminator[note](node, "Notes.post"), authorize)
	socket.Topic(bridge, posted, func(user string, n note) bool { return n.For == user })
	t.Cleanup(func() { _ = node.Stop(context.Background()) })
	must(t, node.Start(t.Context()))
	server := httptest.NewServer(bridge)
	t.Cleanup(server.Close)
	return server.URL
}
