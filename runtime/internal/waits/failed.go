package waits

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// ErrOver says that a wait has ended since its winner's stage began, as by a cancel. That message
// is late now, and has to be handled as such: in a dead letter, its success would not be undone.
var ErrOver = errors.New("the wait has ended meanwhile")

// KeepWon is for the transaction that sets the retry of a wait's winner. It sees that no
// rival takes the flow meanwhile, unless the retry may be lost: the timer must then stay.
func (t *Table) KeepWon(tx *txn.Tx, m Message, retry *txn.Message) error {
	w, err := t.reclaim(tx, m)
	if errors.Is(err, ErrOver) { // The retry will be late.
		return nil
	} else if w == nil || m.MayBeLost() {
		return err
	}
	if w.input.Key != "" { // The retry of a first stage names no wait, and would be listed beside it.
		retry.Headers[flow.HeaderKey] = w.input.Key
	}
	return t.keep(tx, m, w, flow.Retrying, retry.Due)
}

// Unpark is for the transaction that dead-letters a wait's winner, whose inbox key is given.
// It moves the flow from the wait into the letter. That is then as whole as any other, and
// deleting it leaves no wait behind.
func (t *Table) Unpark(tx *txn.Tx, m Message, key driver.InboxKey, letter *driver.Message) error {
	w, err := t.reclaim(tx, m)
	if errors.Is(err, ErrOver) && letter.Headers[flow.HeaderReason] == string(flow.ReasonCrash) {
		return nil // It must not run again.
	} else if w == nil {
		return err
	}
	if w.input.Key != "" { // It stays parked, so that it holds its key and can be cancelled.
		letter.Headers[flow.HeaderKey] = w.input.Key
		return t.keep(tx, m, w, flow.Dead, time.Time{})
	}
	body, err := t.SizeLimit.Encode(w.input)
	if err != nil { // The flow is too large for a message, so the letter only leads to it.
		return t.keep(tx, m, w, flow.Dead, time.Time{})
	}
	letter.Body = body
	tx.Handled(key, m.Received(true))
	tx.KeepBlobs(m.Envelope, w.input.Attachments)
	return t.delete(tx, w.row)
}

// keep leaves a flow with its winner, and notes what has become of that. A success that a cancel
// would have to undo is kept with the wait, since its message may be long in coming again.
func (t *Table) keep(tx *txn.Tx, m Message, w *winner, activity flow.Activity, due time.Time) error {
	if err := t.recordWinner(tx, w); err != nil {
		return err
	}
	return t.use(tx, func(ctx context.Context, rows driver.Waits, q driver.Querier) error {
		if w.input.IsUndoneByCancel() {
			body, err := flow.Encode(m.Envelope)
			if err == nil {
				_, _, err = rows.AddPart(ctx, q, w.row.ID, driver.Part{Branches: 1, Body: body})
			}
			if err != nil {
				return err
			}
		}
		return rows.MarkWait(ctx, q, w.row.ID, driver.WaitInfo{Activity: string(activity), Since: t.Clock.Now(), Due: due})
	})
}

// reclaim locks the wait that a failed message had won. If the message no longer wins, or
// is itself the reason why that cannot be told, tx is left unused.
func (t *Table) reclaim(tx *txn.Tx, m Message) (*winner, error) {
	tx.ReadCommitted() // No stage runs in it, so a stricter level would only add conflicts.
	arrival, w, err := t.arrive(tx, m)
	if w != nil {
		return w, nil
	}
	tx.Restart()
	switch {
	case fault.IsTransient(err):
		return nil, err
	case err == nil && arrival == flow.TooLate:
		return nil, ErrOver
	}
	return nil, nil
}
