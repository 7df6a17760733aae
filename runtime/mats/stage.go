package mats

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A Stage is one run of a stage on one message. It is of no use once the
// stage's function has returned.
type Stage struct {
	ctx      context.Context
	work     unitOfWork
	handlers map[string]*handler
	// in is this run's own copy.
	in      *flow.Envelope
	attempt int

	outcomes    []*flow.Decision
	state       json.RawMessage
	attachments []flow.Attachment
	afterCommit []func(context.Context) error
}

// Tx returns the stage's transaction. It panics on a node without a store.
func (s *Stage) Tx() Tx {
	if s.work.tx == nil {
		panic(errors.New("mats: Stage.Tx needs a database: set Config.Store"))
	}
	s.work.used.Store(true)
	return s.work.tx
}

// AfterCommit has action run once the stage has committed, and not otherwise. Its
// error is only logged, and a crash can skip it, so it suits hints such as waking
// a local cache. For what must happen, send a message.
func (s *Stage) AfterCommit(action func(context.Context) error) {
	s.afterCommit = append(s.afterCommit, action)
}

// TraceID returns the id that ties the flow's log lines together.
func (s *Stage) TraceID() string { return s.in.Flow.TraceID }

// Logger returns the node's logger, with the trace id and the stage added.
func (s *Stage) Logger() *slog.Logger {
	return s.work.node.logger.With(logAttrs(s.in)...)
}

func logAttrs(e *flow.Envelope) []any {
	return []any{"traceId", e.Flow.TraceID, "stage", e.To, "messageId", e.ID}
}

// IdempotencyKey returns a UUID that is the same for every run of this stage on
// this message, and for nothing else. Pass it to outside APIs, which a rollback
// does not reach.
func (s *Stage) IdempotencyKey() string { return s.in.IdempotencyKey() }

// Info describes a message and the flow that it belongs to.
type Info struct {
	// Stage is "Service.name" for an endpoint's first stage, and
	// "Service.name:Stage" for the others.
	Stage string
	// From is the stage that sent the message, or else the app that did.
	From      string
	MessageID string
	SentAt    time.Time
	// Attempt is 1 until a run has failed.
	Attempt int

	FlowID string
	// App, at AppVersion, started the flow from the place named by [Initiator].
	App, AppVersion, Initiator string
	StartedAt                  time.Time
	Interactive                bool
	// ExpiresAt is zero unless the flow is [NonPersistent].
	ExpiresAt time.Time

	// Path lists the stages before this one, oldest first, up to the last 32.
	Path []string
	// History has an entry for each stage of Path, under [TraceFull].
	History []Past
}

// Past is what an earlier stage was given, as JSON. What is too large is nil.
type Past struct {
	SentAt       time.Time
	Input, State json.RawMessage
	Failure      *Failure
}

// Info describes the message that the stage is handling.
func (s *Stage) Info() Info {
	info := Info{
		Stage:     s.in.To,
		From:      s.in.From,
		MessageID: s.in.ID.String(),
		SentAt:    time.UnixMilli(s.in.SentAt),
		Attempt:   s.attempt,
		FlowID:    s.in.Flow.ID.String(),
		App:       s.in.Flow.App,
		StartedAt: time.UnixMilli(s.in.Flow.StartedAt),
		Path:      slices.Clone(s.in.Path),

		AppVersion:  s.in.Flow.AppVersion,
		Initiator:   s.in.Flow.Initiator,
		Interactive: s.in.Flow.Interactive,
	}
	if s.in.Flow.ExpiresAt != 0 {
		info.ExpiresAt = time.UnixMilli(s.in.Flow.ExpiresAt)
	}
	for _, past := range s.in.History {
		entry := Past{SentAt: time.UnixMilli(past.SentAt), Input: slices.Clone(past.Data), State: slices.Clone(past.State)}
		if past.Failure != nil {
			entry.Failure = new(Failure(*past.Failure))
		}
		info.History = append(info.History, entry)
	}
	return info
}
