package main

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// The clients are those that docs/languages.md shows.
func TestPlainClients(t *testing.T) {
	packages := testserver.NodeModules(t, "clients")
	server := testserver.OwnRabbit(t, testserver.RabbitSTOMP())
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	defer cancel()
	node, store, err := newService(server.URL(), t.TempDir())
	testserver.Require(t, err)
	defer store.Close()
	testserver.Require(t, node.Start(ctx))
	defer func() { testserver.Require(t, node.Stop(ctx)) }()

	// These are the permissions that the manual asks for.
	for _, command := range [][]string{
		{"add_user", "shop", "secret"},
		{"set_permissions", "shop", `^shop\.|^mats\.~events$`, `^shop\.|^mats\.~json$`, `^shop\.|^mats\.~events$`},
	} {
		_, err := server.Ctl(ctx, command...)
		testserver.Require(t, err)
	}
	client := func(script string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "node", append([]string{filepath.Join("clients", script)}, args...)...)
		cmd.Env = append(cmd.Environ(), "NODE_PATH="+packages, "AMQP_URL=amqp://shop:secret@"+server.Addr(), "STOMP_ADDR="+server.STOMPAddr())
		cmd.Stderr = t.Output()
		return cmd
	}
	run := func(want, script string, args ...string) {
		t.Helper()
		if out, err := client(script, args...).Output(); err != nil || string(out) != want {
			t.Fatalf("%s ended with %v, and printed:\n%s\nwant:\n%s", script, err, out, want)
		}
	}

	subscriber := client("subscribe.js", "Stock.changed", "Warehouse.delivered")
	out, err := subscriber.StdoutPipe()
	testserver.Require(t, err)
	testserver.Require(t, subscriber.Start())
	defer func() { _, _ = subscriber.Process.Kill(), subscriber.Wait() }()
	lines, seen := bufio.NewScanner(out), map[string]bool{}
	// An event may come twice, and is then the same to the letter.
	hear := func(pattern string) {
		t.Helper()
		for lines.Scan() && seen[lines.Text()] {
			continue
		}
		if seen[lines.Text()] = true; !regexp.MustCompile("^" + pattern + "$").MatchString(lines.Text()) {
			t.Fatalf("the subscriber printed %q, want %s", lines.Text(), pattern)
		}
	}
	hearLeft := func(n int) {
		t.Helper()
		hear(fmt.Sprintf(`Stock.changed { sku: 'tea', left: %d } [-0-9a-f]{36}`, n))
	}
	hear("subscribed")

	run(`8 left
sold-out: we have too few of tea
invalid: the field count must be a whole number from 0 to 65535
invalid: the field cuont is unknown; did you mean count?
`, "call.js")
	hearLeft(8)

	run("", "publish.js")
	run("", "publish.js")
	hear(`Warehouse.delivered { sku: 'tea', count: 20 } delivery-4711`)
	hearLeft(28)

	run(`first reply {"sku":"tea","left":27}`+"\n", "stomp.js")
	run(`first mats.failure {"code":"sold-out","message":"we have too few of tea"}`+"\n", "stomp.js", "28")
	hearLeft(27)
}
