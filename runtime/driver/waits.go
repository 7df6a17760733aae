package driver

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
)

// ErrWaitExists is wrapped by the error of Park when the id is taken.
var ErrWaitExists = errors.New("the wait exists already")

// Waits keeps the flows that are parked in a timeout, a gather or an await. The
// methods act in the transaction given, which is a Loan or the application's
// own. Waits are never pruned.
type Waits interface {
	// Park inserts a wait. Its Parts and TimedOut are ignored.
	Park(ctx context.Context, tx Querier, wait Wait) error

	// AddPart locks a wait and adds to it the answer of one branch, unless it has all
	// of them already. It returns how many parts the wait now has and their total
	// size, or zeros if there is no such wait or it has timed out.
	AddPart(ctx context.Context, tx Querier, id uuid.UUID, part Part) (parts int, total int64, err error)

	// LockWait returns a wait, which no other transaction can lock until this one
	// ends, or nil if there is none.
	LockWait(ctx context.Context, tx Querier, id uuid.UUID) (*Wait, error)

	// ReadWait returns what there is to tell of a wait, without locking it, or nil if there is none.
	ReadWait(ctx context.Context, tx Querier, id uuid.UUID) (*WaitInfo, error)

	// MarkWait changes the Activity, Since and Due of a wait that the transaction has locked.
	MarkWait(ctx context.Context, tx Querier, id uuid.UUID, info WaitInfo) error

	// DecideWait records whether a wait has timed out, and deletes its Timer.
	DecideWait(ctx context.Context, tx Querier, wait *Wait) error

	// DeleteWait deletes a wait, with its Parts and its Timer. If it is gone, the
	// error wraps ErrConflict.
	DeleteWait(ctx context.Context, tx Querier, wait *Wait) error
}

// Wait is a parked flow.
type Wait struct {
	ID uuid.UUID
	// Timer is the id of the outbox row that ends the wait. It is zero if there is
	// none, or the wait has been decided.
	Timer    uuid.UUID
	TimedOut bool
	WaitInfo
	Body []byte
	// Parts are in order of branch.
	Parts [][]byte
}

// WaitInfo is what operators and Status see of a wait. Only Stage is set for one that the
// first release parked.
type WaitInfo struct {
	// Stage is where the flow will go on, after the prefix.
	Stage string
	// Activity says what the flow is doing, in a word of up to 16 bytes.
	Activity string
	// Key, of up to 256 bytes, is that of a keyed flow, and AwaitKey, of as many, the start of
	// the key that it awaits, or the id of the request that it waits for. They and TraceID are
	// UTF-8 without NUL.
	Key, AwaitKey, TraceID string
	// Due is zero if nothing is set to end the wait.
	Since, Due time.Time
}

// Part is the answer of one of a gather's branches.
type Part struct {
	Branch, Branches int
	Body             []byte
	// Size is what it counts for.
	Size int64
}
