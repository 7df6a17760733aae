// Package plain translates between envelopes and the plain JSON of clients in other languages.
// Its rules are pure functions, so the stage loop sees only envelopes.
package plain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// These properties hold the W3C trace context, as package tracing reads and writes it.
const (
	traceParent = "traceparent"
	traceState  = "tracestate"
	// maxTrace is as much of either as the W3C asks a service to pass on.
	maxTrace = 512
)

// ErrNoID is the error for a message that could not be told from a repeat.
var ErrNoID = errors.New("the message has no id, which is its message_id in AMQP and its header Mats-Id in NATS; give each one its own, and the same when you send it again")

// Envelope returns the first message of the flow that m starts. Of all that the client has sent,
// only the body becomes data. The ids are the same whenever a message with that id is read.
func Envelope(m *driver.Message, event bool, now int64) (*flow.Envelope, error) {
	p := m.Plain()
	if m.ID == "" {
		return nil, ErrNoID
	}
	in := flow.Initiation{
		Flow: flow.Identity{ID: flow.IdempotentID(p.To, m.ID), TraceID: TraceID(m), App: flow.PlainApp},
		To:   p.To, Event: event, IdempotencyKey: m.ID, Properties: traceProperties(p),
		Data: bytes.Trim(bytes.TrimPrefix(m.Body, []byte("\uFEFF")), " \t\r\n"),
	}
	if len(m.Body) > flow.MaxWireSize {
		return nil, fmt.Errorf("the body has %d bytes, and the limit is %d", len(m.Body), flow.MaxWireSize)
	}
	if err := jsonvalue.CheckSyntax(in.Data); err != nil {
		return nil, err
	}
	if !event && p.ReplyTo != "" { // An event has no one receiver to reply.
		in.ReplyTo = callerOf(p).Frame()
	}
	first, err := flow.Start(in, now)
	return first.Envelope, err
}

// TraceID returns that of the flow which m starts. It is the id that the client knows.
func TraceID(m *driver.Message) string { return flow.Searchable(m.ID, flow.MaxTraceID) }

func callerOf(p driver.Plain) flow.PlainCaller {
	return flow.PlainCaller{ReplyTo: p.ReplyTo, CorrelationID: []byte(p.CorrelationID)}
}

// CheckReplyTo refuses an address to which no reply may go.
func CheckReplyTo(address, prefix string) error {
	name, prefixed := strings.CutPrefix(address, prefix)
	switch role, _, _ := flow.ParseQueue(name); {
	case !utf8.ValidString(address) || strings.ContainsFunc(address, unicode.IsControl):
		return errors.New("reply_to is not valid UTF-8, or holds a control character")
	case prefixed && (role != flow.RoleOther || flow.QueueOwner(name) != name):
		return fmt.Errorf("reply_to could name one of the runtime's own queues; choose a name that does not start with %q", prefix)
	}
	return nil
}

// traceProperties leaves out a context that is unfit to pass on, which costs the trace its
// parent and never the flow its message.
func traceProperties(p driver.Plain) (properties map[string]json.RawMessage) {
	for _, each := range [...][2]string{{traceParent, p.TraceParent}, {traceState, p.TraceState}} {
		if !isTraceText(each[1]) {
			break
		}
		value, _ := json.Marshal(each[1]) // A string always encodes.
		properties = flow.WithProperty(properties, each[0], value)
	}
	return properties
}

func isTraceText(text string) bool {
	return text != "" && len(text) <= maxTrace && !strings.ContainsFunc(text, func(r rune) bool { return (r < ' ' || r > '~') && r != '\t' })
}

// Answer returns the reply that tells the sender of m why that starts no flow. It returns
// none if the sender does not wait.
func Answer(m *driver.Message, prefix string, failure flow.Failure) []driver.Message {
	p := m.Plain()
	if p.ReplyTo == "" || CheckReplyTo(p.ReplyTo, prefix) != nil {
		return nil
	}
	e := &flow.Envelope{ID: flow.IdempotentID(p.To, m.ID), Properties: traceProperties(p), Payload: flow.Payload{Failure: &failure}}
	return []driver.Message{reply(callerOf(p), e)}
}
