package admin

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A Detail is a dead letter with its contents.
type Detail struct {
	Letter
	Headers map[string]string `json:"headers"`
	// PlainCaller is set if a client in another language has asked for the flow's reply.
	PlainCaller *PlainCaller `json:"plainCaller,omitempty"`
	// Message is nil if the body cannot be read. Undecodable then says why, and Raw
	// is the body.
	Message     *Message `json:"message,omitempty"`
	Undecodable string   `json:"undecodable,omitempty"`
	Raw         []byte   `json:"raw,omitempty"`
}

// A Message is one step of a flow. Its JSON values may be many megabytes.
type Message struct {
	ID   string `json:"id"`
	Flow Flow   `json:"flow"`
	// From is a stage or an app. To is a stage or, for an Event, a topic.
	From   string    `json:"from"`
	To     string    `json:"to"`
	Event  bool      `json:"event,omitempty"`
	SentAt time.Time `json:"sentAt"`

	// Data is the stage's input, unless it was given a Failure. A report has both.
	Data    json.RawMessage `json:"data,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
	State   json.RawMessage `json:"state,omitempty"`
	// Undos are the endpoints to call, last first, if this one fails.
	Undos []string `json:"undos,omitempty"`
	// Stack holds the callers that await a reply, innermost last.
	Stack []Frame `json:"stack,omitempty"`
	// Path is the stages that the flow went through before To, oldest first: the
	// latest 32, and none under a minimal trace.
	Path        []Step                     `json:"path,omitempty"`
	Properties  map[string]json.RawMessage `json:"properties,omitempty"`
	Attachments []Attachment               `json:"attachments,omitempty"`
}

// A Flow is what all its messages have in common.
type Flow struct {
	ID          string    `json:"id"`
	TraceID     string    `json:"traceId"`
	App         string    `json:"app"`
	AppVersion  string    `json:"appVersion,omitempty"`
	Initiator   string    `json:"initiator,omitempty"`
	StartedAt   time.Time `json:"startedAt"`
	Interactive bool      `json:"interactive,omitempty"`
	// MinimalTrace says that its messages carry no Path, whatever they went through.
	MinimalTrace bool `json:"minimalTrace,omitempty"`
	// ExpiresAt is set for a non-persistent flow, and only for one.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// A Failure stands in place of a reply.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (f *Failure) Error() string { return (*mats.Failure)(f).Error() }

// A Frame is a caller that awaits a reply.
type Frame struct {
	// To is a stage, a Topic, or the app of a Caller that waits in Call.
	To     string          `json:"to"`
	Topic  bool            `json:"topic,omitempty"`
	Caller bool            `json:"caller,omitempty"`
	State  json.RawMessage `json:"state,omitempty"`
	Undos  []string        `json:"undos,omitempty"`
	// Waiting says that its state, and the Parked callers beneath it, are in its
	// service's database.
	Waiting bool `json:"waiting,omitempty"`
	Parked  int  `json:"parked,omitempty"`
}

// A Step is a stage that a flow has been through. What it was given is known only
// under a full trace, and only for values of up to 4 KiB.
type Step struct {
	Stage   string          `json:"stage"`
	SentAt  time.Time       `json:"sentAt,omitzero"`
	Data    json.RawMessage `json:"data,omitempty"`
	State   json.RawMessage `json:"state,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
}

// An Attachment has a Size if it is in the message, and otherwise a Blob's key.
type Attachment struct {
	Name string `json:"name"`
	Size int    `json:"size,omitempty"`
	Blob string `json:"blob,omitempty"`
}

func (l *entry) detail() *Detail {
	d := &Detail{Letter: l.Letter, Headers: maps.Clone(l.message.Headers), PlainCaller: l.plainCaller()}
	if l.envelope == nil {
		d.Undecodable, d.Raw = l.undecodable.Error(), slices.Clone(l.message.Body)
	} else {
		d.Message = messageOf(l.envelope)
	}
	return d
}

func messageOf(e *flow.Envelope) *Message {
	f := e.Flow
	m := &Message{
		ID: e.ID.String(), From: e.From, To: e.To, Event: e.Event, SentAt: timeOf(e.SentAt),
		Data: readable(e.Data), Failure: (*Failure)(e.Failure), State: readable(e.State), Undos: undosOf(e.Context), Properties: e.Properties,
		Flow: Flow{
			ID: f.ID.String(), TraceID: f.TraceID, App: f.App, AppVersion: f.AppVersion, Initiator: f.Initiator,
			StartedAt: timeOf(f.StartedAt), Interactive: f.Interactive, MinimalTrace: f.Trace == flow.TraceMinimal, ExpiresAt: timeOf(f.ExpiresAt),
		},
	}
	for name, value := range m.Properties {
		m.Properties[name] = readable(value)
	}
	for _, caller := range e.Stack {
		if caller.PlainCaller() != nil { // Its state is its address.
			caller.State = nil
		}
		m.Stack = append(m.Stack, Frame{
			To: flow.QueueOwner(caller.To), Topic: caller.Topic, Caller: caller.Private, State: readable(caller.State), Undos: undosOf(caller.Context),
			Waiting: caller.Return.Wait != uuid.Nil, Parked: caller.Parked,
		})
	}
	for i, stage := range e.Path {
		step := Step{Stage: stage}
		if at := i + len(e.History) - len(e.Path); at >= 0 { // the two end together
			past := e.History[at]
			step.SentAt, step.Data, step.State, step.Failure = timeOf(past.SentAt), readable(past.Data), readable(past.State), (*Failure)(past.Failure)
		}
		m.Path = append(m.Path, step)
	}
	for _, a := range e.Attachments {
		m.Attachments = append(m.Attachments, Attachment{Name: a.Name, Size: a.Size, Blob: a.Blob})
	}
	return m
}

// markupEscapes also matches a doubled backslash, so that what follows one is left alone.
var markupEscapes = regexp.MustCompile(`\\\\|\\u00(26|3[cCeE])`)

// readable turns what only the envelope's lenient decoder takes for JSON into a string,
// and spells &, < and > as themselves, which Go's encoder does not.
func readable(value json.RawMessage) json.RawMessage {
	if len(value) > 0 && !json.Valid(value) {
		value, _ = json.Marshal(string(value)) // a string cannot fail
	}
	return markupEscapes.ReplaceAllFunc(value, func(escape []byte) []byte {
		if r, _, _, _ := strconv.UnquoteChar(string(escape), 0); r != '\\' {
			return []byte{byte(r)}
		}
		return escape
	})
}

func undosOf(c flow.Context) (endpoints []string) {
	for _, undo := range c.Undos {
		endpoints = append(endpoints, undo.To)
	}
	return endpoints
}

// timeOf returns zero for a time that is unset, or that JSON could not hold.
func timeOf(millis int64) time.Time {
	if t := time.UnixMilli(millis).UTC(); millis > 0 && t.Year() <= 9999 {
		return t
	}
	return time.Time{}
}
