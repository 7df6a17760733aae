package waits

import (
	"context"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// A Message has come to a stage, and may be for a wait.
type Message struct {
	*flow.Envelope
	// Body is the envelope as it came, or nil if the envelope may have changed since.
	Body []byte
	// InBatch says that other messages share its transaction.
	InBatch bool
}

// A Claim is what a message has got from its wait.
type Claim struct {
	// Input is what the stage is to run on. It is nil if the message does not continue the flow.
	Input *flow.Envelope
	// Won says that the message has ended a wait. It may be set along with an error.
	Won bool
	// Wait is the id of that wait.
	Wait uuid.UUID
	// Ended is its row, if that is still to be deleted, which [Table.Finish] does.
	Ended *driver.Wait
}

// Claim brings an answer or a timer to its wait. Any other message is its own input. It
// must be the first use of tx, except in a batch, since it may commit and restart tx.
func (t *Table) Claim(ctx context.Context, tx *txn.Tx, m Message) (Claim, error) {
	if !m.IsForWait() {
		return Claim{Input: m.Envelope}, nil
	}
	if m.Return.Hold != nil {
		if !m.InBatch {
			tx.ReadCommitted()
		}
		return Claim{}, t.expire(tx, m.Envelope)
	}
	arrival, w, err := t.arrive(tx, m)
	switch {
	case err != nil:
		return Claim{}, err
	case arrival == flow.Collected:
		tx.KeepBlobs(m.Envelope, m.Attachments)
		return Claim{}, nil
	case arrival == flow.TooLate:
		return Claim{}, t.dropLate(ctx, tx, m.Envelope)
	}

	claim := Claim{Input: w.input, Won: true, Wait: w.row.ID}
	if win := (flow.Win{InBatch: m.InBatch, MayBeLost: m.MayBeLost(), Await: flow.IsAwait(w.row.ID, w.input)}); win.CommitsFirst() {
		if claim.Ended = w.row; w.input.IsUndoneByCancel() {
			w.row.Parts = [][]byte{nil} // Another copy of the message may fail meanwhile, and be kept as a part.
		}
		if err = t.recordWinner(tx, w); err == nil {
			err = tx.Commit(txn.Options{More: true})
		}
		tx.Restart()
	} else {
		err = t.delete(tx, w.row)
	}
	tx.KeepBlobs(m.Envelope, nil)
	return claim, err
}

// dropLate disposes of a message whose wait is over. A success that nobody will hear of is
// undone, if it has an undo.
func (t *Table) dropLate(ctx context.Context, tx *txn.Tx, e *flow.Envelope) error {
	tx.KeepBlobs(e, nil)
	tx.ReleaseBlobs(e.Attachments)
	if (flow.Late{}).DropsSuccess(e) { // A repeat gets this far too, but does not commit.
		tx.OnCommit(func() { t.LateSuccess(e) })
	}
	changes, err := flow.Apply(flow.Run{In: e, App: t.App, Now: t.Clock.Now().UnixMilli()}, flow.Late{})
	for i := 0; i < len(changes.Messages) && err == nil; i++ {
		_, err = tx.Send(ctx, changes.Messages[i])
	}
	if err != nil {
		return fault.From(err)
	}
	return nil
}

// A winner is a locked wait, and the flow as the message that has won it continues it.
type winner struct {
	row   *driver.Wait
	input *flow.Envelope
	// contested says that the row still has a timer.
	contested bool
}

// arrive locks a message's wait at the isolation level that suits it.
func (t *Table) arrive(tx *txn.Tx, m Message) (flow.Arrival, *winner, error) {
	if m.Return.Branches == 0 || m.InBatch {
		return t.lock(tx, m)
	}
	// The answers of a gather all update one row, where a stricter level would fail all
	// but one of those that meet.
	tx.ReadCommitted()
	if arrival, w, err := t.lock(tx, m); w == nil || !m.MayBeLost() {
		return arrival, w, err
	}
	// Such a win commits only together with its stage, which needs the usual level.
	tx.Restart()
	return t.lock(tx, m)
}

// lock adds an answer to its gather, if it has one, and locks the wait. The winner is nil
// unless the message has won.
func (t *Table) lock(tx *txn.Tx, m Message) (arrival flow.Arrival, _ *winner, err error) {
	ret := m.Return
	part := driver.Part{Branch: ret.Branch, Branches: ret.Branches, Body: m.Body}
	if part.Body == nil && ret.Branches > 0 {
		if part.Body, err = flow.Encode(m.Envelope); err != nil {
			return arrival, nil, fault.From(err)
		}
	}
	part.Size = int64(max(len(part.Body), len(m.Data)))

	var row *driver.Wait
	err = t.use(tx, func(ctx context.Context, rows driver.Waits, q driver.Querier) (err error) {
		answers := 0
		if ret.Branches > 0 {
			var size int64
			if answers, size, err = rows.AddPart(ctx, q, ret.Wait, part); size > flow.MaxSize {
				return fault.Refusef("the replies of a gather may hold %d bytes together", flow.MaxSize)
			}
			// Only the last answer needs the row and all the others.
			if arrival = flow.Arrive(ret, flow.WaitState{Exists: answers > 0, Answers: answers}); err != nil || arrival != flow.Won {
				return err
			}
		}
		row, err = rows.LockWait(ctx, q, ret.Wait)
		state := stateOf(row)
		state.Answers = answers
		arrival = flow.Arrive(ret, state)
		return err
	})
	if err != nil || arrival != flow.Won {
		return arrival, nil, err
	}

	w := &winner{row: row, contested: row.Timer != uuid.Nil}
	if ret.Timer != uuid.Nil {
		// The timer's own row is the sweeper's to delete. MySQL would lock the gap that it leaves.
		row.Timer, row.TimedOut = uuid.Nil, true
	}
	if w.input, err = rejoin(row, m.Envelope); err != nil {
		return arrival, nil, err
	}
	return arrival, w, nil
}

func stateOf(row *driver.Wait) flow.WaitState {
	if row == nil {
		return flow.WaitState{}
	}
	return flow.WaitState{Exists: true, Timer: row.Timer, TimedOut: row.TimedOut}
}

// rejoin returns the flow in a row as the message that has ended its wait continues it.
func rejoin(row *driver.Wait, last *flow.Envelope) (*flow.Envelope, error) {
	parked, err := flow.Decode(row.Body)
	parts := make([]*flow.Envelope, len(row.Parts))
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i], err = flow.Decode(row.Parts[i])
	}
	if err != nil {
		return nil, fault.Errorf(flow.ReasonUndecodable, "the parked flow: %w", err)
	}
	return flow.Rejoin(parked, last, parts), nil
}

// recordWinner writes in the row whether an answer or the timer has won.
func (t *Table) recordWinner(tx *txn.Tx, w *winner) error {
	if !w.contested { // To write again would conflict with another copy of the winner.
		return nil
	}
	err := t.use(tx, func(ctx context.Context, rows driver.Waits, q driver.Querier) error {
		return rows.DecideWait(ctx, q, w.row)
	})
	w.row.Timer = uuid.Nil
	return err
}
