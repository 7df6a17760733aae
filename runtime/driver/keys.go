package driver

import (
	"context"

	"github.com/google/uuid"
)

// Keys keeps what lets the flows of an endpoint take turns by key. The methods act in the
// transaction given, which is a Loan or the application's own.
type Keys interface {
	// LockKey returns a key's row, which no other transaction can lock until this one ends.
	// If there is none, it inserts initial, and returns that. It locks nothing else.
	LockKey(ctx context.Context, tx Querier, initial Key) (Key, error)

	// TakeFreeKey is a short cut for the usual request, in a transaction of its own. If the key has
	// no row and the inbox is as the request needs it, it makes the request's three inserts. A store
	// may always report false. A crash may undo it, unless a later transaction has committed.
	TakeFreeKey(ctx context.Context, request FreeKey) (taken bool, err error)

	// EndFlow is [Waits.DeleteWait] for a key's live flow. It also deletes the key's row if no request
	// waits, and reports whether it has.
	EndFlow(ctx context.Context, tx Querier, wait *Wait, key uuid.UUID) (freed bool, err error)

	// ReadKey returns a key's row without locking it. If there is none, only the ID is set.
	ReadKey(ctx context.Context, tx Querier, id uuid.UUID) (Key, error)

	// SaveKey replaces a row that the transaction has locked. It deletes one that is idle.
	SaveKey(ctx context.Context, tx Querier, key Key) error
}

// A Key is the row of a key that has a live flow, or requests that wait.
type Key struct {
	ID uuid.UUID
	// Wait is where the live flow is parked. It is zero if there is none.
	Wait uuid.UUID
	// Queue tells the row from earlier rows of the same key.
	Queue uuid.UUID
	// The requests that wait for their turn are numbered from Head, and Tail is the next number.
	Head, Tail int64
	// Early counts the requests that have overtaken their predecessor, and wait for it.
	Early int64
}

// IsIdle reports whether the row has nothing to remember.
func (k Key) IsIdle() bool { return k.Wait == uuid.Nil && k.Head == k.Tail && k.Early == 0 }

// A FreeKey is a request that takes a key which nobody has.
type FreeKey struct {
	// Key and Wait are inserted, and so is Admitted, in the inbox.
	Key      Key
	Wait     Wait
	Admitted InboxKey
	// The inbox must lack Admitted and Handled. It must hold the key with Admitted's stage and
	// the id After, unless that is zero.
	Handled InboxKey
	After   uuid.UUID
}
