package driver

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// Outbox keeps timers, and messages that the broker has yet to confirm.
type Outbox interface {
	// Enqueue inserts outbox rows in a Loan, or in the application's own transaction.
	// It skips a row whose id is taken.
	Enqueue(ctx context.Context, tx Querier, rows []OutboxRow) error

	// Claim returns a bounded number, and size, of the selected outbox rows of a
	// fabric that are due at now, earliest first, and none only when no more are to
	// be had. It postpones each by lease(n), where n counts its earlier claims, and
	// leaves the other rows as they are. Concurrent calls get different rows.
	Claim(ctx context.Context, fabric string, selected Selection, now time.Time, lease func(claims int) time.Duration) ([]OutboxRow, error)

	// NextDue returns when the earliest outbox row of a fabric is due, or the zero
	// time if there is none.
	NextDue(ctx context.Context, fabric string) (time.Time, error)

	// Overdue sums up the outbox rows of a fabric that are due at now, and those
	// that are due by horizon and have been claimed more than once.
	Overdue(ctx context.Context, fabric string, now, horizon time.Time) (Overdue, error)

	// Retries counts, by queue, the outbox rows of a fabric that are due by horizon and
	// have the header "mats-attempts" but not "mats-reason".
	Retries(ctx context.Context, fabric string, horizon time.Time) (map[string]int, error)

	// Postpone sets when outbox rows are due, and counts no claim. Unknown ids are ignored.
	Postpone(ctx context.Context, ids []uuid.UUID, due time.Time) error

	// Delete removes outbox rows. Unknown ids are ignored.
	Delete(ctx context.Context, ids []uuid.UUID) error
}

// OutboxRow is a message that has to reach the broker.
type OutboxRow struct {
	// ID is the row's own; two rows may hold the same message.
	ID uuid.UUID
	// Fabric is the sender's prefix. Only nodes that share it claim the row.
	Fabric string
	// Due is when the row may be claimed.
	Due time.Time
	// Message is stored whole, except for its Delay.
	Message Message
	// Listed, if set, has [Waiting.ListTimers] show the row, with the row's own Due. Claim
	// does not return it.
	Listed *WaitInfo
}

// Overdue is the outbox rows that are late. It is zero if there are none.
type Overdue struct {
	Rows        int
	EarliestDue time.Time
	MostClaims  int
}

// A Selection narrows a claim of outbox rows. Its zero value takes them all.
type Selection struct {
	// Only, unless it is empty, leaves out the rows that are in none of its groups.
	Only []RowGroup
	// Except leaves out the rows that are in any of its groups.
	Except []RowGroup
	// From, if set, leaves out the rows that were due before it.
	From time.Time
	// Unclaimed leaves out the rows that have been claimed before.
	Unclaimed bool
	// Limit, if positive, lowers the number of rows that a claim may return.
	Limit int
}

// A RowGroup is the outbox rows for one destination whose headers and body take
// at least MinSize bytes.
type RowGroup struct {
	To      Queue
	MinSize int
}
