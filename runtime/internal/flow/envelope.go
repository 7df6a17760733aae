// Package flow is the flow model as pure functions: what a message holds, and
// which changes follow from a stage's decision. It has no context, clock or
// I/O, so the stage loop stays the same whatever shapes of flow are added here.
package flow

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/google/uuid"
)

// An envelope has the lowest version whose readers understand it. Adding a field that
// older readers may drop takes no new one.
const (
	Version = 1
	// NewestVersion is that of a joined gather, whose answers are its data.
	NewestVersion = 2
)

// Envelope is one message of a flow, with all that is needed to continue it. The
// order of its fields, embedded ones included, is their order on the wire.
type Envelope struct {
	Version int `json:"v"`
	// ID stays the same through retries and reissue.
	ID   uuid.UUID `json:"id"`
	Flow Identity  `json:"flow"`
	// To is a stage id, a topic, or the private queue of a waiting caller.
	To string `json:"to"`
	// Event says that To is a topic.
	Event bool `json:"event,omitempty"`
	// Report marks a dead letter that tells of a failure, and continues no flow.
	Report bool `json:"report,omitempty"`
	// Repeats marks a non-persistent message that may come twice, and so has to be
	// recorded even by a stage that has no effect.
	Repeats bool `json:"repeats,omitempty"`
	// Resumed marks the message that ends an await.
	Resumed bool `json:"resumed,omitempty"`
	// From is the stage or the app that sent the message.
	From string `json:"from"`
	// SentAt is in Unix milliseconds, like every time in an envelope.
	SentAt int64 `json:"sentAt"`
	// DueAt is set if the message was held back until then.
	DueAt int64 `json:"dueAt,omitempty"`
	Trail
	// Properties follow the flow, down and up the stack and into its children.
	Properties map[string]json.RawMessage `json:"properties,omitempty"`
	// Stack holds the callers, innermost last.
	Stack []Frame `json:"stack,omitempty"`
	Context
	Payload
}

// Payload is what a message gives to its stage. None of it goes on to the next.
type Payload struct {
	// Turn is set on a request whose sender knows that its endpoint is keyed.
	Turn *Turn `json:"turn,omitempty"`
	// Abort fails the endpoint without running the stage. No stage of it can catch that.
	Abort       *Failure     `json:"abort,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	// Failure stands in place of a reply.
	Failure *Failure `json:"failure,omitempty"`
	// Data is the request, reply or other input of the stage.
	Data json.RawMessage `json:"data,omitempty"`

	// Results take the place of Data once a gather has been joined. On the wire they are Data.
	Results []Result `json:"-"`
}

// Context is what an endpoint keeps for itself while others have the flow.
type Context struct {
	State json.RawMessage `json:"state,omitempty"`
	// Undos are run, last first, if the endpoint fails.
	Undos  []Undo `json:"undos,omitempty"`
	Return Return `json:"return,omitzero"`
	// Key is the one that the flow holds, at a keyed endpoint.
	Key string `json:"key,omitempty"`
}

// Return says what a stage is to make of the answer that it gets.
type Return struct {
	// Wait is the record that the rest of the flow is parked in, if it is.
	Wait uuid.UUID `json:"wait,omitzero"`
	// Timer is set on the message that ends a wait. It names one parking, since
	// the key of an await may be used again.
	Timer uuid.UUID `json:"timer,omitzero"`
	// Deadline is when the caller stops waiting, and Callers are those who are parked
	// in Wait with it. They serve only to tell whether a dead letter is still awaited, and by whom.
	Deadline int64    `json:"deadline,omitempty"`
	Callers  *Callers `json:"callers,omitempty"`
	// Branches is the size of a gather, and Branch an answer's place in it.
	Branches int `json:"branches,omitempty"`
	Branch   int `json:"branch,omitempty"`
	// Undo is the endpoint that undoes a successful reply.
	Undo string `json:"undo,omitempty"`
	// Unwinding is the failure that resumes its way up once this undo has answered.
	Unwinding *Failure `json:"unwinding,omitempty"`
	// Undoing is that undo, for the report if it fails.
	Undoing *Undo `json:"undoing,omitempty"`
	// Enclosed are the failure's attachments, by name.
	Enclosed map[string][]byte `json:"enclosed,omitempty"`
	// Tail marks a frame that is left only to run undos, should a goto fail.
	Tail bool `json:"tail,omitempty"`
	// Aborted says that Unwinding is a [Payload.Abort].
	Aborted bool `json:"aborted,omitempty"`
	// Hold is set on a resume that waits for its flow.
	Hold *Hold `json:"hold,omitempty"`
}

// Identity is what all the messages of a flow have in common.
type Identity struct {
	ID         uuid.UUID `json:"id"`
	TraceID    string    `json:"traceId"`
	App        string    `json:"app"`
	AppVersion string    `json:"appVersion,omitempty"`
	Initiator  string    `json:"initiator,omitempty"`
	StartedAt  int64     `json:"startedAt"`

	Trace       Trace `json:"trace,omitempty"`
	Interactive bool  `json:"interactive,omitempty"`
	// ExpiresAt is set for a non-persistent flow, and only for one.
	ExpiresAt int64 `json:"expiresAt,omitempty"`
}

// Frame is a caller that awaits a reply.
type Frame struct {
	To string `json:"to"`
	// Private says that To is the queue of a process that waits in Call, and
	// Topic that it is a topic.
	Private bool `json:"private,omitempty"`
	Topic   bool `json:"topic,omitempty"`
	// Parked counts the frames beneath this one that are in a wait's record.
	Parked int `json:"parked,omitempty"`
	Context
}

// Failure is an endpoint's answer that it could not do what was asked.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Text gives the code, and the message if there is one.
func (f Failure) Text() string {
	if f.Message == "" {
		return f.Code
	}
	return f.Code + ": " + f.Message
}

// Attachment is bytes that travel beside the JSON, or in a blob store.
type Attachment struct {
	Name string `json:"name"`
	// Size is that of Data.
	Size int    `json:"size,omitempty"`
	Blob string `json:"blob,omitempty"`
	Data []byte `json:"-"`
}

// MayBeLost is true for the messages of a non-persistent flow, except a timer, which
// has a record to remove.
func (e *Envelope) MayBeLost() bool { return e.Flow.ExpiresAt != 0 && e.Return.Timer == uuid.Nil }

// Expired reports whether a message that may be lost has outlived its flow's time.
func (e *Envelope) Expired(now int64) bool { return e.MayBeLost() && now >= e.Flow.ExpiresAt }

// input returns the stage's input as JSON.
func (p Payload) input() json.RawMessage {
	if len(p.Results) == 0 {
		return p.Data
	}
	results, _ := json.Marshal(p.Results) // they were decoded, and so are valid
	return results
}

func (e *Envelope) depth() int {
	if len(e.Stack) == 0 {
		return 0
	}
	return e.Stack[0].Parked + len(e.Stack)
}

// successor returns the message that continues the flow after e, yet to be
// addressed and filled.
func (e *Envelope) successor(now int64) *Envelope {
	return &Envelope{
		Version:    Version,
		ID:         e.derivedID(0),
		Flow:       e.Flow,
		From:       e.To,
		SentAt:     now,
		Trail:      e.extendedTrail(),
		Properties: e.Properties,
		Stack:      slices.Clip(e.Stack),
	}
}

// derivedID is the same for every run of a stage, so if a stage that keeps no
// record sends the same way twice, the next inbox drops the repeat. It starts
// with the flow's timestamp, which keeps inbox inserts close together. Sibling 0 is
// the message that continues the flow.
func (e *Envelope) derivedID(sibling int) uuid.UUID {
	seed := slices.Concat(e.Flow.ID[:], e.ID[:], []byte(e.To))
	if sibling != 0 {
		seed = binary.AppendVarint(append(seed, 0), int64(sibling))
	}
	sum := sha256.Sum256(seed)
	id := e.Flow.ID
	copy(id[6:], sum[:])
	id[6] = id[6]&0x0f | 0x70 // version 7
	id[8] = id[8]&0x3f | 0x80 // the standard variant
	return id
}
