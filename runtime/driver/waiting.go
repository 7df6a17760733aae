package driver

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// MaxPage bounds the entries on a page.
const MaxPage = 500

// Waiting shows operators what waits. No method takes longer because more is waiting, but a
// count, and a page that has neither a key nor a trace id, take longer with more stages.
type Waiting interface {
	// ListWaits returns a page of parked flows, the oldest first. Those whose Since is not
	// known come before all others.
	ListWaits(ctx context.Context, query WaitQuery) (WaitPage, error)

	// ListTimers returns a page of the outbox rows that are Listed and not due at now, the
	// soonest first.
	ListTimers(ctx context.Context, query WaitQuery, now time.Time) (WaitPage, error)

	// CountWaits sums up the parked flows of each stage that has any and starts with prefix.
	// It counts no more than limit for a stage.
	CountWaits(ctx context.Context, prefix string, limit int) ([]WaitCount, error)

	// AdoptTimers has the timers that an older build has set listed too. It looks at a small
	// batch of the outbox rows whose ids follow after, and returns the id to go on from, or
	// zero at the end. Each row of the fabric that is due after horizon, is not listed, and
	// does not have the id of its message, as a wait's timer does, becomes Listed as describe
	// says.
	AdoptTimers(ctx context.Context, fabric string, after uuid.UUID, horizon time.Time, describe func(Message) *WaitInfo) (uuid.UUID, error)

	// PruneTimers forgets a small batch of the listings under prefix that are due at now, and
	// reports whether more may remain. It leaves the outbox rows as they are.
	PruneTimers(ctx context.Context, prefix string, now time.Time) (more bool, err error)
}

// A WaitQuery selects the entries that match all of its fields that are set.
type WaitQuery struct {
	// Prefix is that of the fabric. It also matches the stages of a fabric whose prefix starts with it.
	Prefix string
	// Endpoint matches each of the endpoint's stages.
	Endpoint string
	// Key matches an entry's Key or its AwaitKey.
	Key     string
	TraceID string
	// After is the Next of the page before.
	After Cursor
	// Limit lowers the number of entries from MaxPage.
	Limit int
}

// A Cursor is a place in a list. It holds in every replica, and as entries come and go.
type Cursor struct {
	// Millis is the time by which the list is ordered, and ID orders entries with the same time.
	Millis int64
	ID     uuid.UUID
}

// A WaitPage is part of a list. It lacks the entries that ended while it was being read.
type WaitPage struct {
	Entries []WaitEntry
	// Next is zero on the last page.
	Next Cursor
}

// A WaitEntry is a parked flow, a timer or a retry.
type WaitEntry struct {
	// ID is that of the wait, or of the outbox row.
	ID uuid.UUID
	WaitInfo
	// Body is set only for a wait with no Since, such as one that the first release parked.
	Body []byte
}

// A WaitCount sums up the flows that are parked at a stage.
type WaitCount struct {
	// Stage includes the prefix.
	Stage string
	Count int
	// Oldest is the earliest Since that is known, or else zero.
	Oldest time.Time
}
