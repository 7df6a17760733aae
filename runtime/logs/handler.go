package logs

import (
	"context"
	"log/slog"
	"slices"

	"github.com/matsgen/matsgen/runtime/mats"
)

// NewHandler returns a handler that adds the trace id and the stage to each line
// that is logged with a stage's context, and passes all lines on to inner. A listener's
// lines get its topic as their stage.
func NewHandler(inner slog.Handler) slog.Handler { return &handler{Handler: inner} }

type handler struct {
	slog.Handler
	// tagged says that the lines have a trace id already, as from Stage.Logger.
	tagged bool
	// The tags belong outside any group, so once there is one, they go on the handler
	// from before it, and what followed is done again.
	ungrouped slog.Handler
	since     []func(slog.Handler) slog.Handler
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	stage, traceID := mats.Running(ctx)
	if stage == "" || h.tagged {
		return h.Handler.Handle(ctx, record)
	}
	tags := []slog.Attr{slog.String(traceKey, traceID), slog.String(stageKey, stage)}
	if h.ungrouped == nil {
		record = record.Clone()
		record.AddAttrs(tags...)
		return h.Handler.Handle(ctx, record)
	}
	inner := h.ungrouped.WithAttrs(tags)
	for _, step := range h.since {
		inner = step(inner)
	}
	return inner.Handle(ctx, record)
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	tags := h.ungrouped == nil && slices.ContainsFunc(attrs, func(a slog.Attr) bool { return a.Key == traceKey })
	next := h.then(func(inner slog.Handler) slog.Handler { return inner.WithAttrs(slices.Clone(attrs)) })
	next.tagged = h.tagged || tags
	return next
}

func (h *handler) WithGroup(name string) slog.Handler {
	grouped := *h
	if grouped.ungrouped == nil {
		grouped.ungrouped = h.Handler
	}
	return grouped.then(func(inner slog.Handler) slog.Handler { return inner.WithGroup(name) })
}

func (h handler) then(step func(slog.Handler) slog.Handler) *handler {
	if h.Handler = step(h.Handler); h.ungrouped != nil {
		h.since = append(slices.Clip(h.since), step)
	}
	return &h
}
