package flow

import (
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/printable"
)

// keySpace sets the ids that come from idempotency keys apart from all others.
// Inboxes hold such ids, so it never changes.
var keySpace = uuid.MustParse("5d0c7c0e-6f3b-4b53-9a35-0b6f1e7a8c21")

// IdempotentID returns the id of every message to an endpoint or a topic with one idempotency key.
func IdempotentID(to, key string) uuid.UUID { return uuid.NewSHA1(keySpace, []byte(to+" "+key)) }

// Initiation is the wish to start a flow.
type Initiation struct {
	// Flow has a new, time-ordered ID. Start sets its times.
	Flow Identity
	To   string
	// Event says that To is a topic.
	Event       bool
	Data, State json.RawMessage
	Attachments []Attachment
	Properties  map[string]json.RawMessage
	// ReplyTo is nil if nobody wants the reply.
	ReplyTo *Frame
	// Parent is the message whose stage starts the flow, if a stage does.
	Parent         *Envelope
	IdempotencyKey string
	// Turn is nil unless the endpoint is keyed.
	Turn *Turn
	// After is a delay. TimeToLive follows it, and is zero for a persistent flow.
	// Both are in milliseconds.
	After, TimeToLive int64
}

// Sender returns the stage or the app that the initiation comes from.
func (in Initiation) Sender() string {
	if in.Parent != nil {
		return in.Parent.To
	}
	return in.Flow.App
}

// Start returns the first message of a flow.
func Start(in Initiation, now int64) (Outgoing, error) {
	for _, text := range []string{in.Flow.TraceID, in.Flow.Initiator} {
		if len(text) > MaxTraceID || !utf8.ValidString(text) {
			return Outgoing{}, jsonvalue.Unsendable("a trace id or initiator must be valid UTF-8 of at most %d bytes", MaxTraceID)
		}
	}
	e := &Envelope{
		Version:    Version,
		ID:         in.Flow.ID,
		Flow:       in.Flow,
		To:         in.To,
		Event:      in.Event,
		From:       in.Sender(),
		SentAt:     now,
		Trail:      Trail{Calls: 1},
		Properties: in.Properties,
		Context:    Context{State: in.State},
		Payload:    Payload{Attachments: in.Attachments, Data: in.Data},
	}
	e.Flow.StartedAt = now
	if in.TimeToLive > 0 {
		e.Flow.ExpiresAt = now + in.After + in.TimeToLive
	}
	if in.IdempotencyKey != "" {
		e.ID = IdempotentID(in.To, in.IdempotencyKey)
		e.Repeats = in.TimeToLive > 0
	}
	if e.persistIf(in.Turn != nil); in.Turn != nil { // A request for later has no place among those for now.
		e.Turn = &Turn{Key: in.Turn.Key, Ordered: in.Turn.Ordered && in.After == 0, MayRepeat: in.IdempotencyKey != ""}
	}
	if in.ReplyTo != nil {
		e.Stack = []Frame{*in.ReplyTo}
	}
	if parent := in.Parent; parent != nil {
		e.Calls += parent.Calls
		e.Properties = merged(parent.Properties, in.Properties)
		e.Flow.TraceID = extendTraceID(parent.Flow.TraceID, in.Flow.TraceID)
		e.Flow.Initiator = cmp.Or(in.Flow.Initiator, parent.To)
	} else if e.Flow.TraceID == "" {
		e.Flow.TraceID = in.Flow.ID.String()
	}
	first := delayed(e, in.After)
	return first, e.checkLimits()
}

// extendTraceID drops the middle of a lineage that has grown too long.
func extendTraceID(parent, own string) string {
	if own == "" {
		return parent
	}
	if len(parent+"|…"+own) > MaxTraceID {
		root, _, _ := strings.Cut(parent, "|")
		parent = root + "|…"
	}
	return printable.Cut(parent+"|"+own, MaxTraceID-len("…"))
}

// IdempotencyKey is the same for every run of a stage on e, and for nothing else.
func (e *Envelope) IdempotencyKey() string {
	code := e.To
	if e.Failure != nil { // a timeout has the id of the answer that it stands in for
		code += " failed"
	}
	return uuid.NewSHA1(e.ID, []byte(code)).String()
}
