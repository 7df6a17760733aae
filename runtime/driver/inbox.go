package driver

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// Inbox keeps a key for each message that a stage has handled. [Tx.Commit] adds them.
type Inbox interface {
	// Seen reports whether the inbox holds key.
	Seen(ctx context.Context, key InboxKey) (bool, error)

	// SeenIn is Seen in a transaction, which is a Loan or the application's own. It locks nothing.
	SeenIn(ctx context.Context, tx Querier, key InboxKey) (bool, error)

	// Remember inserts a key in such a transaction, and reports whether it was new. A key
	// that is there already does not spoil the transaction.
	Remember(ctx context.Context, tx Querier, key InboxKey, at time.Time) (isNew bool, err error)

	// Prune removes a small batch of inbox keys, run counts and sent requests recorded before
	// the given time, and reports whether more may remain. Concurrent calls wait
	// neither for each other nor for stages, except on a database with a single
	// writer, such as SQLite: there a call with work to do waits its turn.
	Prune(ctx context.Context, before time.Time) (more bool, err error)
}

// Runs counts the runs of a message that have begun and not ended.
type Runs interface {
	// Runs returns what AddRuns has added up for key.
	Runs(ctx context.Context, key InboxKey) (int, error)

	// AddRuns adds delta, which may be negative, to the number of times that a
	// message has been started, durably, and returns the sum.
	AddRuns(ctx context.Context, key InboxKey, delta int, now time.Time) (int, error)
}

// SentBlobs records which blobs belong to messages that a transaction has committed.
type SentBlobs interface {
	// RecordBlobs inserts keys in a Loan, or in the application's own transaction. Prune
	// treats them as recorded at the given time. If one is there already, the error wraps
	// ErrDuplicate; it waits for a transaction that has inserted one and not yet ended.
	RecordBlobs(ctx context.Context, tx Querier, keys []string, at time.Time) error

	// ForgetBlobs deletes keys. Unknown ones are ignored.
	ForgetBlobs(ctx context.Context, keys []string) error
}

// InboxKey records that a stage has processed a message.
type InboxKey struct {
	// Stage is the stage's id, behind the prefix of its fabric.
	Stage     string
	MessageID uuid.UUID
}
