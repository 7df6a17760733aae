// Package tracing gives each flow one OpenTelemetry trace, with a span for its
// initiation and for every run of a stage.
//
// The W3C context travels in the properties "traceparent" and "tracestate", so a
// trace also passes through services that do not trace. A resumed flow stays in
// its own trace, with a link to the span that resumed it.
package tracing

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	scope = "github.com/matsgen/matsgen/runtime/tracing"
	// resumer goes before the properties that hold the context of a Resume.
	resumer  = "resumer-"
	maxError = 1 << 10
)

var (
	system = semconv.MessagingSystemKey.String("matsgen")
	w3c    propagation.TraceContext
)

// Install traces a node. Install it before other interceptors, so that they see
// its spans.
func Install(node *mats.Node, provider trace.TracerProvider) {
	t := &tracer{provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))}
	node.Intercept(mats.Interceptor{Initiate: t.initiate, Receive: t.receive, Handle: handle, Send: send, Complete: t.complete})
}

// A *tracer is also the context key for its span, since others may add their own.
type tracer struct{ trace.Tracer }

func (t *tracer) start(ctx context.Context, name string, options ...trace.SpanStartOption) context.Context {
	ctx, span := t.Start(ctx, name, options...)
	return context.WithValue(ctx, t, span)
}

func (t *tracer) initiate(ctx context.Context, i mats.Initiation) (context.Context, error) {
	kind := trace.SpanKindProducer
	switch i.Kind {
	case mats.ByTransact:
		return t.start(ctx, string(i.Kind), trace.WithAttributes(system)), nil
	case mats.ByCall:
		kind = trace.SpanKindClient
	}
	return t.start(ctx, string(i.Kind)+" "+i.To, trace.WithSpanKind(kind), trace.WithAttributes(
		system, semconv.MessagingOperationTypeSend, semconv.MessagingOperationName(string(i.Kind)), semconv.MessagingDestinationName(i.To),
	)), nil
}

func (t *tracer) receive(ctx context.Context, m *mats.Message) (context.Context, error) {
	attrs := []attribute.KeyValue{
		system, semconv.MessagingOperationTypeProcess, semconv.MessagingOperationName("process"), semconv.MessagingDestinationName(m.To),
	}
	if m.Topic != "" {
		attrs[len(attrs)-1] = semconv.MessagingDestinationName(m.Topic)
		attrs = append(attrs, semconv.MessagingDestinationSubscriptionName(m.To))
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attrs...)}
	if m.Resumes() {
		options = append(options, trace.WithLinks(trace.LinkFromContext(w3c.Extract(ctx, carrier{m, resumer}))))
	}
	return t.start(w3c.Extract(ctx, carrier{m, ""}), "process "+m.To, options...), nil
}

// handle is for a flow that parks, and so keeps its properties and sends nothing.
func handle(ctx context.Context, s *mats.Stage, next func(context.Context) error) error {
	w3c.Inject(ctx, carrier{s, ""})
	return next(ctx)
}

func send(ctx context.Context, m *mats.Message) error {
	if m.Resumes() {
		w3c.Inject(ctx, carrier{m, resumer})
	} else {
		w3c.Inject(ctx, carrier{m, ""})
	}
	return nil
}

func (t *tracer) complete(ctx context.Context, c *mats.Completion) {
	span, _ := ctx.Value(t).(trace.Span)
	if span == nil {
		return
	}
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("mats.verdict", string(c.Verdict)))
	m := c.Received
	if m != nil {
		span.SetAttributes(attribute.Int("mats.attempt", c.Attempt))
	} else if len(c.Sent) == 1 {
		m = c.Sent[0]
	}
	if m != nil {
		span.SetAttributes(semconv.MessagingMessageID(m.ID), semconv.MessagingMessageConversationID(m.TraceID), semconv.MessagingMessageEnvelopeSize(m.Size))
	}
	if failure, ok := errors.AsType[*mats.Failure](c.Err); ok && c.Verdict == mats.Failed {
		span.SetAttributes(attribute.String("mats.failure.code", cut(failure.Code))) // an answer, and no error
	} else if c.Err != nil {
		span.SetAttributes(semconv.ErrorTypeKey.String(string(c.Verdict)))
		span.SetStatus(codes.Error, cut(c.Err.Error()))
	}
}

func cut(text string) string { return printable.Cut(text, maxError-len("…")) }

// carrier is a [propagation.TextMapCarrier] over properties. A bad one costs the
// trace its parent, and never the flow its message.
type carrier struct {
	properties mats.Carrier
	prefix     string
}

func (c carrier) Get(key string) string {
	value, _, _ := mats.Property[string](c.prefix + key).Get(c.properties)
	return value
}

func (c carrier) Set(key, value string) {
	_ = mats.Property[string](c.prefix+key).Set(c.properties, value)
}

func (carrier) Keys() []string { return w3c.Fields() }
