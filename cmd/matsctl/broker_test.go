package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// process returns the real program, with nothing of our environment.
func process(t *testing.T, url string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	cmd, output := exec.CommandContext(t.Context(), os.Args[0], append(args, "-connect-timeout", "3m")...), new(bytes.Buffer)
	cmd.Env = []string{asMatsctl + "=1", "MATS_AMQP=" + url}
	cmd.Stdout, cmd.Stderr = output, output
	return cmd, output
}

func TestKilledReissueTakesEffectOnceOnBroker(t *testing.T) {
	t.Parallel()
	const total = 300
	server := testserver.Rabbit(t)
	s := openShop(t, rabbit.New(server.URL()))
	s.mended.Store(true)
	conn, err := s.broker.Connect(t.Context(), driver.Client{Prefix: "mats."})
	s.check(err)
	defer conn.Close(t.Context())
	confirms := make(chan error, total)
	for i := range total {
		id := uuid.Must(uuid.NewV7()).String()
		conn.Publish(t.Context(), driver.Message{
			To: driver.Queue{Name: "Order.place~dead"}, ID: id,
			Headers: map[string]string{"mats-stage": "Order.place", "mats-at": time.Now().Format(time.RFC3339)},
			Body:    fmt.Appendf(nil, `{"v":1,"id":%q,"flow":{"id":%[1]q},"to":"Order.place","data":"item%d"}`, id, i),
		}, func(err error) { confirms <- err })
	}
	for range total {
		s.check(drivertest.Await(t, confirms))
	}

	// The proxy withholds the confirms from here on, so the program cannot finish first.
	proxy, err := testserver.NewProxy(server.Addr())
	s.check(err)
	defer proxy.Close()
	halfWay := proxy.CutAfter([]byte(`"item150"`))
	victim, _ := process(t, strings.Replace(server.URL(), server.Addr(), proxy.Addr(), 1), "dlq", "reissue", "Order.place", "-all")
	s.check(victim.Start())
	drivertest.Await(t, halfWay)
	s.check(victim.Process.Kill())
	if victim.Wait() == nil {
		t.Fatal("the reissue finished")
	}
	left := len(s.letters())
	if left == 0 || left == total {
		t.Fatalf("%d of %d letters are left, so the kill did not come half way", left, total)
	}

	again, output := process(t, server.URL(), "dlq", "reissue", "Order.place", "-all")
	if err := again.Run(); err != nil || !strings.Contains(output.String(), fmt.Sprint(left, " dead letter")) {
		t.Fatalf("the second reissue of %d letters: %v: %s", left, err, output)
	}
	testserver.Eventually(t, "every order", func() bool { _, distinct := s.orders(); return distinct == total })
	// With one worker, this order comes after every repeat.
	s.expect("concurrency Order.place 1 -expect 1", exitOK)
	s.expect(`call Order.place "last" -send`, exitOK)
	testserver.Eventually(t, "the last order", func() bool { _, distinct := s.orders(); return distinct == total+1 })
	if all, _ := s.orders(); all != total+1 || len(s.letters()) != 0 {
		t.Fatalf("%d orders were placed, want %d and no dead letter", all, total+1)
	}
}

func TestManagementURLWithoutSchemeGetsAnExample(t *testing.T) {
	t.Parallel()
	cmd, output := process(t, "amqp://broker.invalid", "queues", "-management", "broker.invalid:15672")
	if cmd.Run() == nil || !strings.Contains(output.String(), "such as http://host:15672 or https://host:15671/path") {
		t.Errorf("%s: %s", cmd.ProcessState, output)
	}
}

func TestBrokerTroubleIsExplained(t *testing.T) {
	t.Parallel()
	server := testserver.Rabbit(t)
	for _, c := range []struct{ url, want string }{
		{server.URL(), "rabbitmq-plugins enable rabbitmq_management"},
		{strings.Replace(server.URL(), ":guest@", ":secret@", 1), "ACCESS_REFUSED"},
		{strings.Replace(server.URL(), ":guest@", ":sec/secret@", 1), "malformed URL"},
	} {
		cmd, output := process(t, c.url, "queues", "-management", server.ManagementURL())
		_ = cmd.Run()
		if cmd.ProcessState.ExitCode() != exitTrouble || !strings.Contains(output.String(), c.want) || strings.Contains(output.String(), "secret") {
			t.Errorf("%s, want exit code 2 with %q and no password: %s", cmd.ProcessState, c.want, output)
		}
	}
}
