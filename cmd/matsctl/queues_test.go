package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// startMail runs Mail.send on a node without a database, and sends it so many messages.
func (s *shop) startMail(messages int, send func(context.Context) error, options ...mats.HostOption) *mats.Node {
	s.Helper()
	mail, err := mats.New(mats.Config{App: "mail", Broker: s.broker, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	codegen.HostTerminator(mail, "Mail.send", func(ctx context.Context, _ *mats.Stage, _ int) error { return send(ctx) }, append(options, mats.AtLeastOnce()))
	s.check(mail.Start(s.Context()))
	s.Cleanup(func() { _ = mail.Stop(s.Context()) })
	for i := range messages {
		s.check(codegen.NewEndpoint[int, struct{}](s.node, "Mail.send").Send(s.Context(), i))
	}
	return mail
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestBusyStageIsNotSaidToLackAConsumer(t *testing.T) {
	s := memoryShop(t)
	s.startMail(5, hang, mats.Concurrency(1))
	var output string
	testserver.Eventually(s, "the stage has given back what waits", func() bool {
		output = strings.Join(strings.Fields(s.expect("queues Mail", exitOK)), " ")
		return strings.Contains(output, "Mail.send 4 1 0 ")
	})
	if strings.Contains(output, "no consumer") {
		t.Error(output)
	}
}

func TestStatusSaysWhatNeedsAttention(t *testing.T) {
	s := memoryShop(t)
	s.await("status", exitOK, "Nothing needs attention")
	mail := s.startMail(4, func(context.Context) error { return errors.New("no") }, mats.Retry(mats.RetryPolicy{Delay: time.Hour}))
	s.await("status", exitNo, "failing Mail.send Of 4 runs", "retrying ~delay 4 messages wait")
	s.await("queues Mail", exitOK, "Mail.send 0 0 1 0.0 0.0 failing")
	s.check(mail.Stop(t.Context()))
	s.await("queues Order", exitOK, "not running Mail.send")
	s.await("status -json", exitNo, `"kind": "not running"`)
}

// await repeats a command until it ends with the code and has the texts, however spaced.
func (s *shop) await(commandLine string, code int, texts ...string) {
	s.Helper()
	var output string
	defer func() { s.Logf("matsctl %s printed: %s", commandLine, output) }()
	testserver.Eventually(s, commandLine+" prints "+strings.Join(texts, " and "), func() bool {
		got, stdout, stderr := s.run(strings.Fields(commandLine)...)
		output = strings.Join(strings.Fields(stdout+stderr), " ")
		return got == code && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) })
	})
}

func TestBrokerWithoutMetricsCollectorGivesTrueCounts(t *testing.T) {
	t.Parallel()
	server := testserver.OwnRabbit(t, testserver.RabbitManagement(), testserver.RabbitConfig("management_agent.disable_metrics_collector = true"))
	s := openShop(t, rabbit.New(server.URL()))
	api := " -management " + server.ManagementURL()
	s.expect(`call Order.place "pear" -send`, exitOK)
	s.await("dlq list"+api, exitOK, "Order.place 1 0", "lag by about 5 seconds")
	s.await("queues"+api, exitOK, "Order.place~dead 1 0 unknown unknown unknown dead letters", "Stock.find 0 0 unknown unknown unknown")
	s.await("queues -json"+api, exitOK, `"ready": 1, "unacked": 0, "consumers": null, "inRate": null`)

	client, err := admin.Connect(t.Context(), admin.Config{Broker: s.broker, ManagementURL: server.ManagementURL()})
	s.check(err)
	defer client.Close(t.Context())
	pages := monitor.New(client, monitor.Config{})
	defer pages.Close()
	testserver.Eventually(t, "the monitor shows the letter, and no consumers of 0", func() bool {
		page := httptest.NewRecorder()
		pages.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "http://localhost/", nil))
		return strings.Contains(page.Body.String(), "1 message could not be handled") && strings.Contains(page.Body.String(), `title="Unknown">?`)
	})
}

func TestMissingCountIsNotTakenForNone(t *testing.T) {
	t.Parallel()
	management := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/overview" {
			_, _ = io.WriteString(w, `{"rates_mode": "none"}`)
			return
		}
		_, _ = io.WriteString(w, `[{"name": "down.A.b~dead"}, {"name": "down.C.d~dead", "messages_ready": 2, "messages_unacknowledged": 0, "consumers": 0}]`)
	}))
	defer management.Close()
	s := &shop{T: t, broker: rabbit.New(testserver.Rabbit(t).URL())}
	flags := " -prefix down. -management " + management.URL
	s.await("dlq list"+flags, exitTrouble, "A.b unknown 0 C.d 2 0", "unknown for 1 queue, such as A.b~dead")
	s.await("dlq list -json"+flags, exitTrouble, `"dead": null`, `"dead": 2`)
	s.expect("queues"+flags, exitOK, "^C.d~dead +2 +0 +0 +dead letters")
	s.expect("queues"+flags, exitOK, "^A.b~dead +unknown +unknown +unknown", "no count for 1 queue")
}
