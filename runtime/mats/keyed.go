package mats

import (
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
)

const (
	// CodeBusy is the [Failure] code for a request whose "unique" key has a live flow.
	CodeBusy = flow.CodeBusy
	// CodeCancelled is the [Failure] code that the caller of a cancelled flow gets.
	CodeCancelled = flow.CodeCancelled
)

// ErrNotLive is wrapped by the error of a generated Status or Cancel function when the key
// has no live flow. It does not spoil the transaction.
var ErrNotLive = keys.ErrNotLive

// A Status says what the live flow for a key is doing.
type Status struct {
	// Stage is the one that runs now or next, as for [Info].
	Stage    string   `json:"stage"`
	TraceID  string   `json:"traceId"`
	Activity Activity `json:"activity"`
	// Since is when the activity began. Due is when it ends at the latest: the time of a
	// timeout, a timer or a retry. It is zero if there is none.
	Since time.Time `json:"since"`
	Due   time.Time `json:"due,omitzero"`
	// Queued counts the requests with the same key that wait for their turn.
	Queued int `json:"queued"`
}

// An Activity is what a live flow is doing. The one before a stage lasts until that commits.
type Activity string

// The activities.
const (
	// Ready means that the stage needs nothing more. It is running, or its message is on its way.
	Ready = Activity(flow.Ready)
	// Calling means that the flow waits for a reply, for those of a gather, or for an undo.
	Calling = Activity(flow.Calling)
	// Awaiting means that it waits for a Resume.
	Awaiting = Activity(flow.Awaiting)
	// Sleeping means that it waits for the timer of [After].
	Sleeping = Activity(flow.Sleeping)
	// Retrying means that the stage has failed, and waits for its next attempt.
	Retrying = Activity(flow.Retrying)
	// Dead means that the stage's message is a dead letter. The flow holds its key until that
	// is reissued or deleted, or the flow is cancelled.
	Dead = Activity(flow.Dead)
)
