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
	ctx     context.Context
	work    unitOfWork
	in      *flow.Envelope
	attempt int

	outcomes []*flow.Decision
	state    json.RawMessage
}

// Tx returns the stage's transaction. It panics on a node without a store.
func (s *Stage) Tx() Tx {
	if s.work.tx == nil {
		panic(errors.New("mats: Stage.Tx needs a database: set Config.Store"))
	}
	return s.work.tx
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
	// App started the flow, at StartedAt.
	App       string
	StartedAt time.Time
	// Path lists the stages before this one, oldest first, up to the last 32.
	Path []string
}

// Info describes the message that the stage is handling.
func (s *Stage) Info() Info {
	return Info{
		Stage:     s.in.To,
		From:      s.in.From,
		MessageID: s.in.ID.String(),
		SentAt:    time.UnixMilli(s.in.SentAt),
		Attempt:   s.attempt,
		FlowID:    s.in.Flow.ID.String(),
		App:       s.in.Flow.App,
		StartedAt: time.UnixMilli(s.in.Flow.StartedAt),
		Path:      slices.Clone(s.in.Path),
	}
}

// An Outcome is how a flow goes on after a stage. The methods of a generated
// flow type make them. A stage makes exactly one and returns it; otherwise its
// message is dead-lettered.
type Outcome struct {
	decision *flow.Decision
}

func (s *Stage) decide(decision flow.Decision) (Outcome, error) {
	s.outcomes = append(s.outcomes, &decision)
	return Outcome{&decision}, nil
}

// accept checks that a stage returned the one outcome that it made.
func (s *Stage) accept(outcome Outcome, err error) error {
	switch {
	case err != nil:
		return err
	case len(s.outcomes) > 1:
		return faultf(flow.ReasonRefused, "the stage made %d outcomes; it must make exactly one, and return it", len(s.outcomes))
	case outcome.decision == nil:
		return faultf(flow.ReasonRefused, "the stage returned neither an outcome nor an error; return the result of one of the flow's methods")
	case !slices.Contains(s.outcomes, outcome.decision):
		return faultf(flow.ReasonRefused, "the stage returned the outcome of another run")
	}
	return nil
}
