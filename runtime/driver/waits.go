package driver

import (
	"context"
	"errors"

	"github.com/google/uuid"
)

// ErrWaitExists is wrapped by the error of Park when the id is taken.
var ErrWaitExists = errors.New("the wait exists already")

// Waits keeps the flows that are parked in a timeout, a gather or an await. The
// methods act in the transaction given, which is a Loan or the application's
// own. Waits are never pruned.
type Waits interface {
	// Park inserts a wait. Its Parts are ignored.
	Park(ctx context.Context, tx Querier, wait Wait) error

	// AddPart locks a wait and adds to it the answer of one branch. size is what
	// that counts for. It returns how many parts the wait now has and their total
	// size, or zeros if there is no such wait.
	AddPart(ctx context.Context, tx Querier, id uuid.UUID, branch int, body []byte, size int64) (parts int, total int64, err error)

	// Disarm deletes a wait's timer, and keeps it from taking the wait even if it
	// is on its way already. It does nothing if there is no such wait.
	Disarm(ctx context.Context, tx Querier, id uuid.UUID) error

	// TakeWait deletes a wait, with its parts and its timer, and returns it. Of
	// concurrent transactions only one gets it. It returns nil if there is no such
	// wait, or if timer is not zero and not the wait's own.
	TakeWait(ctx context.Context, tx Querier, id, timer uuid.UUID) (*Wait, error)
}

// Wait is a parked flow.
type Wait struct {
	ID uuid.UUID
	// Timer is the id of the outbox row that ends the wait, or zero.
	Timer uuid.UUID
	// Stage tells operators where the flow waits.
	Stage string
	Body  []byte
	// Parts are in order of branch.
	Parts [][]byte
}
