package asyncapi_test

import (
	"bufio"
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
)

// startService runs testdata/service, and returns a function that waits for its next line.
func startService(t *testing.T, url string) (next func() string) {
	t.Helper()
	program := filepath.Join(t.TempDir(), "service.exe")
	_, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", program, "./testdata/service").Output()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	cmd := exec.CommandContext(ctx, program, url, prefix, filepath.Join(t.TempDir(), "service.db"))
	cmd.Stderr = t.Output()
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // it was killed
	})
	lines := bufio.NewScanner(output)
	next = func() string {
		if !lines.Scan() {
			t.Fatal("the service has ended")
		}
		return lines.Text()
	}
	next()
	return next
}

func TestClientThatKnowsOnlyTheDocumentWorks(t *testing.T) {
	t.Parallel()
	url := testserver.OwnRabbit(t).URL()
	nextLine := startService(t, url)
	conn, err := amqp.Dial(url)
	must(t, err)
	defer conn.Close()
	c := &client{t: t}
	c.channel, err = conn.Channel()
	must(t, err)
	text := document(t, "./json/catalog", "./billing/billingapi")
	operations := parse(t, text).at("operations").members()

	// The service publishes each article that it is given, and fails those without a name.
	events := c.subscribe(operations["Catalog.changed.event"])
	if message, body := c.call(operations["Catalog.put.request"], least); message != "Failure" || !strings.Contains(body, `"nameless"`) {
		t.Errorf("got %s %s, want the failure nameless", message, body)
	}
	if message, body := c.call(operations["Catalog.put.request"], most); message != "Catalog.put.reply" || !strings.Contains(body, `"stock":65535`) {
		t.Fatalf("got %s %s, want a reply with the article", message, body)
	}
	c.send(operations["Catalog.changed.publish"], least, map[string]string{})
	c.send(operations["Catalog.changed.publish"], most, map[string]string{})
	var heard []string
	named := 0
	for range 3 {
		_, body, _ := c.receive(events)
		if strings.Contains(body, "blåbær") {
			named++
		}
		heard = append(heard, nextLine())
	}
	slices.Sort(heard)
	if want := []string{`heard ""`, `heard "blåbær"`, `heard "blåbær"`}; !slices.Equal(heard, want) || named != 2 {
		t.Errorf("the service has %q, want %q; the client got %d named articles, want 2", heard, want, named)
	}

	// These have keys, and all but one have no reply of their own.
	for _, id := range []string{"Billing.subscribe", "Billing.changePlan", "Billing.reprice", "Provider.charge", "Provider.refund"} {
		for _, e := range []extreme{least, most} {
			if message, body := c.call(operations[id+".request"], e); message != id+".reply" {
				t.Errorf("%s answered with %s %s", id, message, body)
			}
		}
	}

	for i, verdict := range validate(t, trial{text, c.seen})[0].Verdicts {
		if verdict != "" {
			t.Errorf("%s: %s, in %s", c.seen[i].Schema, verdict, c.seen[i].Body)
		}
	}
}
