package main

import (
	"bufio"
	"context"
	"io"
	"log"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

const testKey = "the key that the test's replicas share"

// TestMain lets the test binary be a replica, or the example itself.
func TestMain(m *testing.M) {
	role := os.Getenv("SHOP_TEST_ROLE")
	if role == "" {
		testserver.Main(m)
	}
	go func() { // The input ends when the test does, however that ends.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if role == "example" {
		main()
	} else {
		log.Fatal(runReplica(os.Args[1], os.Args[2]))
	}
}

func runReplica(brokerURL, databaseURL string) error {
	store, err := postgres.Open(databaseURL)
	if err != nil {
		return err
	}
	node, err := mats.New(mats.Config{App: "shop", Broker: rabbit.New(brokerURL), Store: store})
	if err != nil {
		return err
	}
	return serve(context.Background(), node, tokens{key: []byte(testKey), lifetime: time.Hour}, 0)
}

// A replica is the shop in a process of its own.
type replica struct {
	cmd *exec.Cmd
	url *url.URL
}

// startReplica returns once the process has printed its address.
func startReplica(t *testing.T, role string, args ...string) *replica {
	t.Helper()
	r := &replica{cmd: exec.Command(os.Args[0], args...)}
	// A process that is killed in the end could not report a data race by its exit code.
	r.cmd.Env = append(os.Environ(), "SHOP_TEST_ROLE="+role, "TMPDIR="+t.TempDir(), "GORACE=halt_on_error=1")
	r.cmd.Stderr = t.Output()
	_, err := r.cmd.StdinPipe()
	testserver.Require(t, err)
	stdout, err := r.cmd.StdoutPipe()
	testserver.Require(t, err)
	testserver.Require(t, r.cmd.Start())
	t.Cleanup(r.kill)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	testserver.Require(t, err)
	r.url, err = url.Parse(strings.TrimSpace(strings.TrimPrefix(line, "The shop is open at")))
	testserver.Require(t, err)
	return r
}

// kill sends SIGKILL, and waits. The errors say only that the process was killed, now or earlier.
func (r *replica) kill() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}
