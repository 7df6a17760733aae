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
