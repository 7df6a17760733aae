package metrics_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/metrics"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// giveUpKey is for the function that ends a Call once its request has been sent.
type giveUpKey struct{}

// doublingBroker delivers every message twice.
type doublingBroker struct {
	driver.Broker
	driver.Conn
}

func (b *doublingBroker) Connect(ctx context.Context, client driver.Client) (_ driver.Conn, err error) {
	b.Conn, err = b.Broker.Connect(ctx, client)
	return b, err
}

func (b *doublingBroker) Publish(ctx context.Context, m driver.Message, done func(error)) {
	b.Conn.Publish(ctx, m, func(error) {})
	b.Conn.Publish(ctx, m, done)
	if giveUp, ok := ctx.Value(giveUpKey{}).(context.CancelFunc); ok {
		giveUp()
	}
}

type lockedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedLog) warningsOfLateSuccess() (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(l.text.String()) {
		if strings.Contains(line, "level=WARN") && strings.Contains(line, "late success") {
			lines = append(lines, line)
		}
	}
	return lines
}

type buyFlow struct {
	*mats.Stage
	State struct{}
}

// hostBuyer hosts an endpoint that calls Bank.charge, and replies with what became of that.
func hostBuyer(node *mats.Node, id string, timeout time.Duration, undo string) mats.Endpoint[string, string] {
	// One worker takes the replies in order, so that a later one shows that an earlier one is done with.
	codegen.HostStages(node, id, struct{}{}, []mats.HostOption{mats.Concurrency(1)},
		codegen.StartStep(func(_ struct{}, _ context.Context, f *buyFlow, text string) (mats.Outcome, error) {
			return codegen.CallOutcome(f.Stage, "Charge", "Bank.charge", text)
		}),
		codegen.NextStep("Charge", func(_ struct{}, _ context.Context, f *buyFlow, text string) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, text)
		}).Catch(func(_ struct{}, _ context.Context, f *buyFlow, failure *mats.Failure) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, failure.Code)
		}).Timeout(timeout).Undo(undo))
	return codegen.NewEndpoint[string, string](node, id)
}

func TestLateSuccessIsLoggedAndCountedButARepeatIsNot(t *testing.T) {
	ctx, log, registry := t.Context(), new(lockedLog), prometheus.NewPedanticRegistry()
	store, err := sqlite.Open(t.TempDir() + "/shop.db")
	check(t, err)
	defer store.Close()
	node, err := mats.New(mats.Config{App: "shop", Broker: &doublingBroker{Broker: memory.New()}, Store: store, Logger: slog.New(slog.NewTextHandler(log, nil))})
	check(t, err)
	codegen.HostFunc(node, "Bank.charge", func(_ context.Context, _ *mats.Stage, text string) (string, error) {
		if text == "declined" {
			return "", &mats.Failure{Code: text}
		}
		return text, nil
	}, []mats.HostOption{mats.Concurrency(1)})
	refunds := make(chan string, 10)
	codegen.HostTerminator(node, "Bank.refund", func(_ context.Context, _ *mats.Stage, text string) error {
		refunds <- text
		return nil
	}, nil)
	charge := codegen.NewEndpoint[string, string](node, "Bank.charge")
	patient := hostBuyer(node, "Shop.patient", time.Hour, "")
	hasty := hostBuyer(node, "Shop.hasty", time.Millisecond, "")
	careful := hostBuyer(node, "Shop.careful", time.Millisecond, "Bank.refund")
	check(t, errors.Join(metrics.Install(node, registry), node.Start(ctx)))
	defer func() { check(t, node.Stop(ctx)) }()
	want := func(endpoint mats.Endpoint[string, string], text, reply string) {
		t.Helper()
		if got, err := endpoint.Call(ctx, text, mats.TraceID(text)); got != reply || err != nil {
			t.Fatalf("%s gave %q, %v; want %q", text, got, err, reply)
		}
	}
	want(charge, "taken", "taken")
	want(patient, "taken", "taken")

	check(t, node.Pause(ctx, "Bank.charge"))
	for _, text := range []string{"declined", "after-call"} {
		brief, cancel := context.WithCancel(ctx)
		if _, err := charge.Call(context.WithValue(brief, giveUpKey{}, cancel), text, mats.TraceID(text)); !errors.Is(err, context.Canceled) {
			t.Fatalf("a Call to a paused stage gave %v", err)
		}
		cancel()
	}
	want(careful, "undone", mats.CodeTimeout)
	want(hasty, "declined", mats.CodeTimeout)
	want(hasty, "after-timeout", mats.CodeTimeout)
	check(t, node.Resume(ctx, "Bank.charge"))

	testserver.Eventually(t, "both are logged, and the third is undone", func() bool { return len(log.warningsOfLateSuccess()) >= 2 && len(refunds) > 0 })
	want(patient, "last", "last")
	_, err = hasty.Call(ctx, "declined")
	check(t, err)
	lines := log.warningsOfLateSuccess()
	if all := strings.Join(lines, ""); len(lines) != 2 || !strings.Contains(all, "traceId=after-call") || !strings.Contains(all, "traceId=after-timeout") {
		t.Errorf("the log has:\n%s", all)
	}
	awaitSeries(t, registry, "mats_late_successes_total 2")
}
