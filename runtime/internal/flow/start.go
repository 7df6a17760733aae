package flow

import (
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
)

// keySpace sets the ids that come from idempotency keys apart from all others.
// Inboxes hold such ids, so it never changes.
var keySpace = uuid.MustParse("5d0c7c0e-6f3b-4b53-9a35-0b6f1e7a8c21")

// Initiation is the wish to start a flow.
type Initiation struct {
	// FlowID is new, and time-ordered.
	FlowID uuid.UUID
	App    string
	To     string
	Data   json.RawMessage
	// ReplyTo is nil if nobody wants the reply.
	ReplyTo *Frame
	// Parent is the message whose stage starts the flow, if a stage does.
	Parent         *Envelope
	TraceID        string
	IdempotencyKey string
}

// Start returns the first message of a flow.
func Start(in Initiation, now int64) (Outgoing, error) {
	if len(in.TraceID) > MaxTraceID || !utf8.ValidString(in.TraceID) {
		return Outgoing{}, unsendable("a trace id must be valid UTF-8 of at most %d bytes", MaxTraceID)
	}
	e := &Envelope{
		Version: Version,
		ID:      in.FlowID,
		Flow:    Identity{ID: in.FlowID, TraceID: cmp.Or(in.TraceID, in.FlowID.String()), App: in.App, StartedAt: now},
		To:      in.To,
		From:    in.App,
		SentAt:  now,
		Calls:   1,
		Data:    in.Data,
	}
	if in.IdempotencyKey != "" {
		e.ID = uuid.NewSHA1(keySpace, []byte(in.To+" "+in.IdempotencyKey))
	}
	if in.ReplyTo != nil {
		e.Stack = []Frame{*in.ReplyTo}
	}
	if in.Parent != nil {
		e.From = in.Parent.To
		e.Calls += in.Parent.Calls
		e.Flow.TraceID = extendTraceID(in.Parent.Flow.TraceID, in.TraceID)
	}
	return Outgoing{Queue: e.To, Envelope: e}, e.checkLimits()
}

// extendTraceID drops the middle of a lineage that has grown too long.
func extendTraceID(parent, own string) string {
	if own == "" {
		return parent
	}
	if len(parent)+len(own) >= MaxTraceID {
		root, _, _ := strings.Cut(parent, "|")
		parent = root + "|…"
	}
	return parent + "|" + own
}

// IdempotencyKey is the same for every run of a stage on e, and for nothing else.
func (e *Envelope) IdempotencyKey() string {
	return uuid.NewSHA1(e.ID, []byte(e.To)).String()
}
