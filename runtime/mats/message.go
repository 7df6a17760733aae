package mats

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// Route is the kind of place that a message goes to.
type Route string

// The routes.
const (
	ToStage Route = "stage"
	ToTopic Route = "topic"
	// ToCaller is the reply to a Call.
	ToCaller Route = "caller"
	// ToDeadLetters is the report of a failure that had no caller to go to.
	ToDeadLetters Route = "dead-letters"
)

// A Message is what an [Interceptor] sees of one. It is a [Carrier] of properties.
// Changing its fields has no effect.
type Message struct {
	// From is a stage or an app.
	From string
	// To is a stage, a topic or, for a reply to a Call, the app that waits.
	To    string
	Route Route
	// Topic is set if the message has come to a subscription.
	Topic       string
	ID, TraceID string
	// Size is in bytes on the wire. For an outgoing message it is set on completion.
	Size int

	e       *flow.Envelope
	attempt int
}

func newMessage(e *flow.Envelope, attempt int) *Message {
	return &Message{From: e.From, To: e.To, Route: ToStage, ID: e.ID.String(), TraceID: e.Flow.TraceID, e: e, attempt: attempt}
}

func outgoingMessage(outgoing flow.Outgoing) *Message {
	m := newMessage(outgoing.Envelope, 1)
	switch {
	case outgoing.Envelope.Report:
		m.Route = ToDeadLetters
	case outgoing.Kind == flow.ToTopic:
		m.Route = ToTopic
	case outgoing.Kind == flow.ToPrivate:
		m.Route = ToCaller
		m.To = flow.QueueOwner(m.To)
	}
	return m
}

// Info describes the message and its flow in full.
func (m *Message) Info() Info { return newInfo(m.e, m.attempt) }

// Data returns a copy of the request, reply or event, as JSON.
func (m *Message) Data() json.RawMessage { return slices.Clone(m.e.Data) }

// Resumes reports whether the message comes from a Resume, and so continues a flow
// that its sender is no part of.
func (m *Message) Resumes() bool { return m.e.Resumed }

// Running returns the stage that ctx belongs to and its flow's trace id. For a
// listener, it returns the topic and the event's trace id. Elsewhere, both are empty.
func Running(ctx context.Context) (stage, traceID string) {
	if unit := txn.UnitOf(ctx); unit != nil && unit.Cause != nil {
		return unit.Cause.To, unit.Cause.Flow.TraceID
	}
	heard := engine.HeardIn(ctx)
	return heard.Topic, heard.TraceID
}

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

func newInfo(e *flow.Envelope, attempt int) Info {
	info := Info{
		Stage:     e.To,
		From:      e.From,
		MessageID: e.ID.String(),
		SentAt:    time.UnixMilli(e.SentAt),
		Attempt:   attempt,
		FlowID:    e.Flow.ID.String(),
		App:       e.Flow.App,
		StartedAt: time.UnixMilli(e.Flow.StartedAt),
		Path:      slices.Clone(e.Path),

		AppVersion:  e.Flow.AppVersion,
		Initiator:   e.Flow.Initiator,
		Interactive: e.Flow.Interactive,
	}
	if e.Flow.ExpiresAt != 0 {
		info.ExpiresAt = time.UnixMilli(e.Flow.ExpiresAt)
	}
	for _, past := range e.History {
		entry := Past{SentAt: time.UnixMilli(past.SentAt), Input: slices.Clone(past.Data), State: slices.Clone(past.State)}
		if past.Failure != nil {
			entry.Failure = new(Failure(*past.Failure))
		}
		info.History = append(info.History, entry)
	}
	return info
}
