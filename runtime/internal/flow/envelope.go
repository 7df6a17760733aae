// Package flow is the flow model as pure functions: what a message holds, and
// which messages follow from a stage's decision. It has no context, clock or
// I/O, so the stage loop stays the same whatever shapes of flow are added here.
package flow

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// Version is the envelope format that this build writes, and the newest that it
// reads. Adding a field that older readers may ignore does not change it.
const Version = 1

// Envelope is one message of a flow, with all that is needed to continue it.
type Envelope struct {
	Version int `json:"v"`
	// ID stays the same through retries and reissue.
	ID   uuid.UUID `json:"id"`
	Flow Identity  `json:"flow"`
	// To is a stage id, or the private queue of a waiting caller.
	To string `json:"to"`
	// From is the stage or the app that sent the message.
	From string `json:"from"`
	// SentAt is in Unix milliseconds, like every time in an envelope.
	SentAt int64 `json:"sentAt"`
	// Calls counts the steps that led here, those of parent flows included.
	Calls int `json:"calls,omitempty"`
	// Path lists the latest stages that the flow has been through.
	Path []string `json:"path,omitempty"`
	// Stack holds the callers, innermost last.
	Stack []Frame `json:"stack,omitempty"`
	// State belongs to the endpoint of To.
	State json.RawMessage `json:"state,omitempty"`
	// Failure stands in place of a reply.
	Failure *Failure `json:"failure,omitempty"`
	// Data is the request, reply or other input of the stage.
	Data json.RawMessage `json:"data,omitempty"`
}

// Identity is what all the messages of a flow have in common.
type Identity struct {
	ID        uuid.UUID `json:"id"`
	TraceID   string    `json:"traceId"`
	App       string    `json:"app"`
	StartedAt int64     `json:"startedAt"`
}

// Frame is a caller that awaits a reply.
type Frame struct {
	To    string          `json:"to"`
	State json.RawMessage `json:"state,omitempty"`
	// Private says that To is the queue of a process that waits in Call.
	Private bool `json:"private,omitempty"`
}

// Failure is an endpoint's answer that it could not do what was asked.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// StageID returns the id of an endpoint's named stage. The first stage has no
// name, and goes by the id of the endpoint.
func StageID(endpoint, name string) string {
	if name == "" {
		return endpoint
	}
	return endpoint + ":" + name
}

// EndpointOf returns the endpoint that a stage belongs to.
func EndpointOf(stage string) string {
	endpoint, _, _ := strings.Cut(stage, ":")
	return endpoint
}

// successor returns the message that continues the flow after e, yet to be
// addressed and filled.
func (e *Envelope) successor(now int64) *Envelope {
	return &Envelope{
		Version: Version,
		ID:      e.successorID(),
		Flow:    e.Flow,
		From:    e.To,
		SentAt:  now,
		Calls:   e.Calls,
		Path:    append(slices.Clip(e.Path[max(0, len(e.Path)-maxPath+1):]), e.To),
		Stack:   slices.Clip(e.Stack),
	}
}

// successorID is the same for every run of a stage, so even a stage that keeps
// no record cannot fork the flow: the next inbox drops the repeat. It starts
// with the flow's timestamp, which keeps inbox inserts close together.
func (e *Envelope) successorID() uuid.UUID {
	sum := sha256.Sum256(slices.Concat(e.Flow.ID[:], e.ID[:], []byte(e.To)))
	id := e.Flow.ID
	copy(id[6:], sum[:])
	id[6] = id[6]&0x0f | 0x70 // version 7
	id[8] = id[8]&0x3f | 0x80 // the standard variant
	return id
}
