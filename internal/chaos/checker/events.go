package checker

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"
)

// An Event is something that has happened to a keyed flow, and has been committed.
type Event struct {
	// Key starts with "ordered" or "unique", after the rule of its endpoint.
	Key, Flow string
	Kind      Kind
	Detail    string
	// At is the time of the commit. A resume is held until Expires.
	At, Expires time.Time
}

// A Kind says what has happened.
type Kind string

// These are in the sender's database.
const (
	// Opened comes before the request is sent, or in the same transaction.
	Opened Kind = "opened"
	// Sent comes after the send has returned nil, or in the same transaction.
	Sent Kind = "sent"
	// Answered has "replied" as its detail, or else the code of the failure.
	Answered Kind = "answered"
)

// These are the effects of the flow's own stages, in the receiver's database.
const (
	Started   Kind = "started"
	Continued Kind = "continued"
	// Kept says that the flow has got the reservation in the detail.
	Kept   Kind = "kept"
	Awaits Kind = "awaits"
	// Received says that the flow has got the resume in the detail.
	Received Kind = "received"
	// Ended has the answer for the caller as its detail.
	Ended Kind = "ended"
)

// These are the doing of others, in the receiver's database.
const (
	// Reserved is the success of a call, and Undone that of its undo.
	Reserved Kind = "reserved"
	Undone   Kind = "undone"
	// Resumed is a resume that has returned nil.
	Resumed Kind = "resumed"
	// Cancelled is a cancel that has returned nil. Its flow is the one that Status had named
	// just before, and its detail what that was doing.
	Cancelled Kind = "cancelled"
)

// readEvents returns those of one database, in the order of their commits.
func readEvents(ctx context.Context, db *sqlx.DB) (events []Event, err error) {
	err = db.SelectContext(ctx, &events, `
		SELECT key, flow, kind, detail, at, coalesce(expires, at) AS expires
		FROM events JOIN commits ON event = id ORDER BY position`)
	return events, err
}
