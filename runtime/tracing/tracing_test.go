package tracing_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/runtime/tracing"
)

const webTrace = "4bf92f3577b34da6a3ce929d0e0e4736"

type flow struct {
	*mats.Stage
	State struct{}
}

type noStages struct{}

// A shop gathers two quotes, of which one needs a retry, and then awaits approval.
type shop struct {
	*matstest.Fabric
	t        *testing.T
	node     *mats.Node
	tracer   trace.Tracer
	recorder *tracetest.SpanRecorder
}

func newShop(t *testing.T, quotesAreTraced bool) *shop {
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	f := matstest.New(t)
	s := &shop{Fabric: f, t: t, node: f.Node("shop"), tracer: provider.Tracer("test"), recorder: recorder}
	tracing.Install(s.node, provider)
	codegen.HostStages(s.node, "Shop.buy", noStages{}, nil,
		codegen.StartStep(func(_ noStages, ctx context.Context, f *flow, _ string) (mats.Outcome, error) {
			_, span := s.tracer.Start(ctx, "own")
			span.End()
			return codegen.GatherOutcome(f.Stage, "Quotes", "Quote.get", []string{"flaky", "sound"})
		}),
		codegen.GatherStep("Quotes", func(_ noStages, _ context.Context, f *flow, _ []string) (mats.Outcome, error) {
			return codegen.AwaitOutcome(f.Stage, "Approve", "key")
		}),
		codegen.AwaitStep("Approve", func(_ noStages, _ context.Context, f *flow, _ string) (mats.Outcome, error) {
			return codegen.EndOutcome(f.Stage)
		}).Timeout(time.Hour))

	quotes := f.Node("quotes")
	if quotesAreTraced {
		tracing.Install(quotes, provider)
	}
	var flaked atomic.Bool
	codegen.HostFunc(quotes, "Quote.get", func(_ context.Context, _ *mats.Stage, text string) (string, error) {
		if text == "flaky" && !flaked.Swap(true) {
			return "", errors.New("not yet")
		}
		return text, nil
	}, nil)
	f.Start()

	request := httptest.NewRequest(http.MethodPost, "/buy", nil)
	request.Header.Set("traceparent", "00-"+webTrace+"-00f067aa0ba902b7-01")
	ctx, span := s.tracer.Start(propagation.TraceContext{}.Extract(t.Context(), propagation.HeaderCarrier(request.Header)), "POST /buy")
	if err := codegen.NewTerminator[string](s.node, "Shop.buy").Send(ctx, ""); err != nil {
		t.Fatal(err)
	}
	span.End()
	f.Advance(time.Minute) // past the retry
	return s
}

// wantSpans compares the request's trace, as "parent > child", and returns its spans.
func (s *shop) wantSpans(want ...string) (spans []sdk.ReadOnlySpan) {
	s.t.Helper()
	testserver.Eventually(s.t, "the spans have ended", func() bool { return len(s.recorder.Ended()) == len(s.recorder.Started()) })
	names := map[trace.SpanID]string{}
	for _, span := range s.recorder.Ended() {
		if span.SpanContext().TraceID().String() == webTrace {
			spans, names[span.SpanContext().SpanID()] = append(spans, span), span.Name()
		}
	}
	var got []string
	for _, span := range spans {
		edge := strings.TrimSpace(names[span.Parent().SpanID()] + " > " + span.Name())
		if span.Status().Code == codes.Error {
			edge += ": " + span.Status().Description
		}
		got = append(got, edge)
	}
	want = append(want, "> POST /buy", "POST /buy > send Shop.buy", "send Shop.buy > process Shop.buy", "process Shop.buy > own",
		"process Shop.buy:Quotes > process Shop.buy:Approve")
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		s.t.Errorf("spans (-want +got):\n%s", diff)
	}
	return spans
}

func TestOneTraceThroughRetryGatherAndResume(t *testing.T) {
	s := newShop(t, true)
	ctx, approver := s.tracer.Start(t.Context(), "POST /approve")
	if err := codegen.Resume(ctx, s.node, "Shop.buy", "Approve", "key", "", nil); err != nil {
		t.Fatal(err)
	}
	approver.End()
	s.Settle()
	spans := s.wantSpans(
		"process Shop.buy > process Quote.get", "process Shop.buy > process Quote.get: not yet", "process Shop.buy > process Quote.get",
		"process Quote.get > process Shop.buy:Quotes", "process Quote.get > process Shop.buy:Quotes")

	resumed := spans[slices.IndexFunc(spans, func(span sdk.ReadOnlySpan) bool { return span.Name() == "process Shop.buy:Approve" })]
	if links := resumed.Links(); len(links) != 1 || links[0].SpanContext.TraceID() != approver.SpanContext().TraceID() {
		t.Errorf("the resumed stage has the links %v", links)
	}
	attrs := map[string]string{}
	for _, attr := range resumed.Attributes() {
		attrs[string(attr.Key)] = attr.Value.String()
	}
	if resumed.SpanKind() != trace.SpanKindConsumer || attrs["messaging.operation.type"] != "process" ||
		attrs["messaging.destination.name"] != "Shop.buy:Approve" || attrs["messaging.message.id"] == "" {
		t.Errorf("it is a %v span with %v", resumed.SpanKind(), attrs)
	}
}

func TestTraceOutlastsAnUntracedServiceAndATimeout(t *testing.T) {
	s := newShop(t, false)
	s.Advance(time.Hour)
	s.DeadLetters() // the report of the timeout
	s.wantSpans("process Shop.buy > process Shop.buy:Quotes", "process Shop.buy > process Shop.buy:Quotes")
}
