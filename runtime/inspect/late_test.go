package inspect_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/inspect"
	"github.com/matsgen/matsgen/runtime/logs"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/metrics"
	"github.com/matsgen/matsgen/runtime/tracing"
)

// failingNode has started, and hosts Shop.price, which answers with a failure.
func failingNode(t *testing.T, before func(*mats.Node)) (*mats.Node, func()) {
	node, err := mats.New(mats.Config{App: "shop", Broker: memory.New(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	codegen.HostFunc(node, "Shop.price", func(context.Context, *mats.Stage, request) (int, error) {
		return 0, &mats.Failure{Code: "closed"}
	}, []mats.HostOption{mats.AtLeastOnce(), mats.Concurrency(3)})
	before(node)
	t.Cleanup(func() { _ = node.Stop(context.Background()) })
	if err := node.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return node, func() {
		if err := codegen.NewEndpoint[request, int](node, "Shop.price").Send(t.Context(), request{}); err != nil {
			t.Fatal(err)
		}
	}
}

func awaitText(t *testing.T, page http.Handler, want string) {
	t.Helper()
	testserver.Eventually(t, "the page has "+want, func() bool {
		return strings.Contains(markup.ReplaceAllString(serve(page, http.MethodGet).Body.String(), "|"), want)
	})
}

func TestDeadIncludesReports(t *testing.T) {
	var page http.Handler
	_, send := failingNode(t, func(node *mats.Node) { page = inspect.New(node) })
	send()
	awaitText(t, page, "|0 of 3|0|1|0|0|1|0|")
}

func TestAddOnsWorkAfterStart(t *testing.T) {
	node, send := failingNode(t, func(*mats.Node) {})
	registry, spans := prometheus.NewRegistry(), tracetest.NewSpanRecorder()
	tracing.Install(node, sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)))
	logs.Install(node)
	page := inspect.New(node)
	if err := metrics.Install(node, registry); err != nil {
		t.Fatal(err)
	}
	if err := node.Health(); err != nil {
		t.Fatal(err)
	}
	send()
	awaitText(t, page, "|0 of 3|0|1|")
	testserver.Eventually(t, "the send and the run have spans", func() bool { return len(spans.Ended()) == 2 })
	const dead = `
# HELP mats_dead_letters_total Dead letters that a stage has made, reports of failures included.
# TYPE mats_dead_letters_total counter
mats_dead_letters_total{app="shop",prefix="mats.",stage="Shop.price"} 1
`
	if err := testutil.GatherAndCompare(registry, strings.NewReader(dead), "mats_dead_letters_total"); err != nil {
		t.Error(err)
	}
}
