package driver

import (
	"context"
	"time"
)

// SentBlobs records which blobs belong to messages that a transaction has committed.
type SentBlobs interface {
	// RecordBlobs inserts keys in a Loan, or in the application's own transaction. Prune
	// treats them as recorded at the given time. If one is there already, the error wraps
	// ErrDuplicate; it waits for a transaction that has inserted one and not yet ended.
	RecordBlobs(ctx context.Context, tx Querier, keys []string, at time.Time) error

	// ForgetBlobs deletes keys. Unknown ones are ignored.
	ForgetBlobs(ctx context.Context, keys []string) error
}
