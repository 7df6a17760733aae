package driver

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// Latest keeps one id under each name, such as that of the last request that was sent with a key.
// [Inbox.Prune] removes an id by its date. The methods act in the transaction given.
type Latest interface {
	// SwapLatest replaces the id under a name, and returns the one before it, which is zero if
	// there was none. It locks the name.
	SwapLatest(ctx context.Context, tx Querier, name InboxKey, latest DatedID) (DatedID, error)

	// ReadLatest returns the id under a name without locking it, or zero if there is none.
	ReadLatest(ctx context.Context, tx Querier, name InboxKey) (uuid.UUID, error)
}

// A DatedID is an id, and the time from which its age counts.
type DatedID struct {
	ID uuid.UUID
	At time.Time
}
