package driver

import (
	"context"
	"time"
)

// Blobs keeps the attachments that are too large to travel in a message. All
// the nodes of a fabric reach the same blobs. It is safe for concurrent use.
type Blobs interface {
	// Put stores data durably, under a new key of at most 128 bytes.
	Put(ctx context.Context, data []byte) (key string, err error)

	// Get returns what Put stored. The key comes from a message, so one that Put
	// could not have returned is refused.
	Get(ctx context.Context, key string) ([]byte, error)

	// Release notes that no message needs the blob any more. Repeating it, even
	// after the blob has gone, does no harm.
	Release(ctx context.Context, key string, now time.Time) error

	// Prune deletes a batch of the blobs that were released before the given
	// time, and reports whether more may remain. It deletes no others.
	Prune(ctx context.Context, before time.Time) (more bool, err error)
}

// PendingBlobs is Blobs that can find those which were stored for a message that was
// then never sent. If Config.Blobs lacks these methods, such a blob stays when its
// sender crashes, or when the application rolls back a transaction of its own.
type PendingBlobs interface {
	Blobs

	// WithPending returns a context under which Put first notes, durably, that its blob
	// is pending since the given time. A sender is up to 32 letters and digits.
	WithPending(ctx context.Context, sender string, since time.Time) context.Context

	// Pending returns the oldest of a sender's blobs that have been pending since before
	// the given time, limit at most. It reflects every ClearPending that has returned.
	Pending(ctx context.Context, sender string, before time.Time, limit int) ([]PendingBlob, error)

	// ClearPending removes such a note, if it is there, and leaves the blob alone.
	ClearPending(ctx context.Context, sender string, blob PendingBlob) error
}

// A PendingBlob is one whose message may yet be sent or not.
type PendingBlob struct {
	Key   string
	Since time.Time
}
