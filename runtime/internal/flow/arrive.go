package flow

import "github.com/google/uuid"

// IsForWait reports whether e is an answer or a timer for a parked flow.
func (e *Envelope) IsForWait() bool { return e.Return.Wait != uuid.Nil }

// WaitState is a wait's row as a message finds it, with the row locked.
type WaitState struct {
	// Exists is false once the flow has gone on.
	Exists bool
	// Timer is the timer that can end the wait. It is zero if the wait has none, or if its
	// winner has been committed.
	Timer uuid.UUID
	// TimedOut says that the timer has been committed as the winner.
	TimedOut bool
	// Answers counts those of a gather, with the one that has just come.
	Answers int
}

// An Arrival is what becomes of a message for a wait.
type Arrival int

const (
	// TooLate means that another message has ended the wait.
	TooLate Arrival = iota
	// Collected means that a gather keeps the answer, and waits for more.
	Collected
	// Won means that the message continues the flow.
	Won
)

// Arrive is the rule for who wins a wait. ret is that of an answer or a timer.
//
// A winner whose stage fails comes again, and must then win again. So an answer wins any
// wait that has not timed out, and a timer wins one that has.
func Arrive(ret Return, wait WaitState) Arrival {
	switch isTimer := ret.Timer != uuid.Nil; {
	case !wait.Exists:
		return TooLate
	case isTimer && (wait.TimedOut || wait.Timer == ret.Timer):
		return Won
	case isTimer, wait.TimedOut:
		return TooLate
	case wait.Answers < ret.Branches:
		return Collected
	}
	return Won
}

// A Win is what [Win.CommitsFirst] needs to know of a message that has won a wait.
type Win struct {
	// InBatch says that other messages share its transaction.
	InBatch bool
	// MayBeLost is as for [Envelope.MayBeLost].
	MayBeLost bool
	// Await is as for [IsAwait].
	Await bool
}

// CommitsFirst reports whether the win is committed before the stage runs. A rollback of
// the stage then cannot hand the flow to a rival, and the stage starts with no locks.
// Otherwise the wait stays locked, and the win commits with the stage. That is so:
//
//   - in a batch, whose transaction is not the message's own to commit;
//   - for an answer that may be lost, whose wait must keep its timer;
//   - for an await, so that a Resume waits to see whether the stage awaits again.
func (w Win) CommitsFirst() bool { return !w.InBatch && !w.MayBeLost && !w.Await }
