package flow

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// A keyed flow is parked in a wait between any two of its stages. Whoever takes that wait
// has the flow, with its state and its undos, and so can cancel it.

const (
	// MaxKey bounds a key, in bytes.
	MaxKey = 256
	// CodeBusy is the code of the failure for a unique key that is live.
	CodeBusy = "busy"
	// CodeCancelled is the code of the failure of a flow that has been cancelled.
	CodeCancelled = "cancelled"
)

// CheckKey refuses to send a request whose key has a problem.
func CheckKey(key string) error {
	if err := KeyProblem(key); err != nil {
		return jsonvalue.Unsendable("%w", err)
	}
	return nil
}

// KeyProblem reports what is wrong with a key.
func KeyProblem(key string) error {
	switch {
	case key == "":
		return errors.New("the request's key is empty")
	case len(key) > MaxKey:
		return fmt.Errorf("the request's key takes %d bytes, and the limit is %d", len(key), MaxKey)
	case !utf8.ValidString(key) || strings.ContainsRune(key, 0):
		return errors.New("the request's key must be valid UTF-8 without NUL")
	}
	return nil
}

// A Turn is what the sender of a request knows of its key.
type Turn struct {
	Key string `json:"key"`
	// After is the request that the same service sent before with this key, at AfterAt. A
	// request that names itself repeats one that has been sent with its idempotency key.
	After   uuid.UUID `json:"after,omitzero"`
	AfterAt int64     `json:"afterAt,omitempty"`

	// Ordered asks the sender's transaction to fill in After.
	Ordered bool `json:"-"`
	// MayRepeat says that the request has an idempotency key.
	MayRepeat bool `json:"-"`
}

// withTurns gives the last messages, which are requests, their turns.
func (c Changes) withTurns(turns ...*Turn) Changes {
	for i := 1; i <= min(len(turns), len(c.Messages)); i++ {
		c.Messages[len(c.Messages)-i].Envelope.Turn = turns[len(turns)-i]
	}
	return c
}

// An Activity is what a parked flow is doing.
type Activity string

// The activities are described in package mats. Operators also see Queued and Early.
const (
	Ready    Activity = "ready"
	Calling  Activity = "calling"
	Awaiting Activity = "awaiting"
	Sleeping Activity = "sleeping"
	Retrying Activity = "retrying"
	Dead     Activity = "dead"
	// Queued is a request that waits for its turn.
	Queued Activity = "queued"
	// Early is a request that waits for one that was sent before it.
	Early Activity = "early"
)

// wakeSibling is the number from which the ids of wake-ups are derived. No other message has it.
const wakeSibling = math.MinInt32

// ParkOwn turns a keyed flow's message to its own endpoint into a wait, and the wake-up
// that ends that wait.
func ParkOwn(own Outgoing) (Outgoing, *Wait) {
	parked := *own.Envelope
	parked.Payload = Payload{}
	wait := &Wait{ID: parked.ID, Timer: WakeID(&parked, 0), Parked: &parked, Activity: Ready, Due: own.Due}
	wake := Wake(wait.ID, wait.Timer, own.Envelope)
	wake.Due, wake.Envelope.Attachments = own.Due, own.Envelope.Attachments
	if own.Due != 0 {
		wait.Activity = Sleeping
		if len(own.Envelope.Attachments) == 0 { // Otherwise it has to come, late, to release its blobs.
			wake.Timer = wait.Timer
		}
	}
	return wake, wait
}

// WakeID returns an id for the wake-up of a parked message, which differs with nth.
func WakeID(parked *Envelope, nth int) uuid.UUID { return parked.derivedID(wakeSibling - nth) }

// Wake returns the message that ends a wait with no failure, and gives its stage the input
// of e. It wins as a timer does.
func Wake(wait, timer uuid.UUID, e *Envelope) Outgoing {
	return route(&Envelope{
		Version: Version, ID: timer, Flow: e.Flow, To: e.To, Resumed: e.Resumed, From: e.From, SentAt: e.SentAt,
		Trail:      e.Trail,
		Properties: e.Properties,
		Context:    Context{Return: Return{Wait: wait, Timer: timer, Callers: new(e.Callers())}},
		Payload:    Payload{Abort: e.Abort, Data: e.Data},
	})
}

// IsUndoneByCancel reports whether e is the success of a keyed flow's call that has an undo.
func (e *Envelope) IsUndoneByCancel() bool {
	return e.Key != "" && e.Return.Undo != "" && e.Return.Branches == 0 && e.Failure == nil
}

// Cancellation returns what takes the place of the answer that a parked flow is waiting for.
// answers are those that its wait has kept. A call has one only if its stage has failed on it.
func Cancellation(parked *Envelope, answers []*Envelope, by string, now int64) *Envelope {
	failure := &Failure{Code: CodeCancelled, Message: EndpointOf(parked.To) + " was cancelled by " + by}
	e := &Envelope{From: by, SentAt: now, Trail: parked.Trail, Payload: Payload{Abort: failure, Failure: failure}}
	if parked.Return.Branches == 0 && len(answers) > 0 {
		e.Failure, e.Data, e.Attachments = nil, answers[0].Data, answers[0].Attachments
	}
	return e
}

// persistIf makes a flow persistent from here on. A request to a keyed endpoint may not be
// lost, since later ones would wait for it.
func (e *Envelope) persistIf(keyed bool) {
	if keyed {
		e.Flow.ExpiresAt = 0
	}
}

// Searchable returns the start of a text, in a form that every database can store and compare.
func Searchable(text string, limit int) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), limit)], ""), "\x00", "")
}
