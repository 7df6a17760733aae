// Package logs writes one line for each run of a stage and each initiation, and
// tags an application's own lines with the flow that they belong to.
package logs

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	traceKey = "traceId"
	stageKey = "stage"
	maxText  = 4 << 10
)

// An Option changes what is logged.
type Option func(*writer)

// WithData adds the first 4 KiB of each stage's input, which may hold secrets.
func WithData() Option { return func(w *writer) { w.data = true } }

type writer struct {
	logger *slog.Logger
	data   bool
}

// Install has a node write the lines to its logger at the level Info.
// Times are in milliseconds.
func Install(node *mats.Node, options ...Option) {
	w := &writer{logger: node.Logger()}
	for _, option := range options {
		option(w)
	}
	node.Intercept(mats.Interceptor{Complete: w.write})
}

func (w *writer) write(ctx context.Context, c *mats.Completion) {
	if !w.logger.Enabled(ctx, slog.LevelInfo) {
		return
	}
	attrs, message := make([]slog.Attr, 0, 20), "stage completed"
	if c.Stage != "" {
		attrs = w.appendRun(attrs, c)
	} else {
		attrs, message = appendInitiation(attrs, c), "initiation completed"
	}
	attrs = appendVerdict(attrs, c)

	bytes := 0
	for _, m := range c.Sent {
		bytes += m.Size
	}
	attrs = append(attrs, slog.Int("sent", len(c.Sent)), slog.Int("bytesOut", bytes))
	if c.Stage != "" {
		if len(c.Sent) > 0 { // the outcome's messages come last
			attrs = append(attrs, slog.String("to", c.Sent[len(c.Sent)-1].To))
		}
		attrs = append(attrs, millis("queueMs", c.Queue))
	}
	attrs = append(attrs, millis("handlerMs", c.Handler), millis("commitMs", c.Commit), millis("publishMs", c.Publish), millis("totalMs", c.Total))
	if len(c.Measurements) > 0 {
		attrs = append(attrs, measured(c.Measurements))
	}
	w.logger.LogAttrs(ctx, slog.LevelInfo, message, attrs...)
}

func (w *writer) appendRun(attrs []slog.Attr, c *mats.Completion) []slog.Attr {
	attrs = append(attrs, slog.String(stageKey, c.Stage), slog.Int("attempt", c.Attempt))
	if m := c.Received; m != nil {
		attrs = append(attrs, slog.String(traceKey, m.TraceID), slog.String("messageId", m.ID), slog.String("from", m.From), slog.Int("bytesIn", m.Size))
		if w.data {
			attrs = append(attrs, text("data", string(m.Data())))
		}
	}
	return attrs
}

func appendInitiation(attrs []slog.Attr, c *mats.Completion) []slog.Attr {
	attrs = append(attrs, slog.String("kind", string(c.Initiation.Kind)))
	if len(c.Sent) > 0 {
		first := c.Sent[0]
		return append(attrs, slog.String("to", first.To), slog.String(traceKey, first.TraceID), slog.String("messageId", first.ID))
	}
	return append(attrs, slog.String("to", c.Initiation.To))
}

// appendVerdict leaves out the text of a failure, which is part of a reply.
func appendVerdict(attrs []slog.Attr, c *mats.Completion) []slog.Attr {
	attrs = append(attrs, slog.String("verdict", string(c.Verdict)))
	if failure, ok := errors.AsType[*mats.Failure](c.Err); ok && failure != nil {
		return append(attrs, text("code", failure.Code))
	} else if c.Err != nil {
		return append(attrs, text("error", c.Err.Error()))
	}
	return attrs
}

func measured(measurements []mats.Measurement) slog.Attr {
	attrs := make([]slog.Attr, len(measurements))
	for i, m := range measurements {
		if attrs[i] = slog.Float64(m.Name, m.Value); m.Timed {
			attrs[i] = millis(m.Name+"Ms", time.Duration(m.Value*float64(time.Second)))
		}
	}
	return slog.GroupAttrs("measured", attrs...)
}

func millis(key string, d time.Duration) slog.Attr {
	return slog.Float64(key, float64(d.Microseconds())/1000)
}

func text(key, value string) slog.Attr {
	return slog.String(key, printable.Cut(value, maxText))
}
