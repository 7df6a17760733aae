package keys

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// ErrNotLive is the error for a key that has no live flow.
var ErrNotLive = errors.New("no flow is live for that key")

// lookups is how often a flow is looked for that moves on between two statements.
const lookups = 5

func (t *Table) open(ctx context.Context, q driver.Querier, endpoint string) (*key, error) {
	store, err := t.Waits.Database.Store()
	if err != nil {
		return nil, fmt.Errorf("a keyed flow %w", err)
	}
	return &key{ctx: ctx, q: q, store: store, waits: t.Waits, endpoint: endpoint}, nil
}

// Status returns the wait of a key's live flow, and how many requests wait behind it. It
// locks nothing.
func (t *Table) Status(ctx context.Context, q driver.Querier, endpoint, name string) (_ driver.WaitInfo, queued int, _ error) {
	_, info, queued, err := t.LiveWait(ctx, q, endpoint, name)
	return info, queued, err
}

// LiveWait is Status with the id of the wait that the flow is parked in.
func (t *Table) LiveWait(ctx context.Context, q driver.Querier, endpoint, name string) (_ uuid.UUID, _ driver.WaitInfo, queued int, _ error) {
	k, err := t.open(ctx, q, endpoint)
	for gone := uuid.Nil; err == nil; gone = k.row.Wait {
		if k.row, err = k.store.ReadKey(ctx, q, k.rowID(name)); err != nil {
			break
		} else if k.row.Wait == uuid.Nil || k.row.Wait == gone {
			return uuid.Nil, driver.WaitInfo{}, 0, ErrNotLive
		}
		var info *driver.WaitInfo
		if info, err = k.store.ReadWait(ctx, q, k.row.Wait); info != nil {
			return k.row.Wait, *info, int(k.row.Tail - k.row.Head + k.row.Early), nil
		}
	}
	return uuid.Nil, driver.WaitInfo{}, 0, err
}

// Continue returns the message to send for a flow that has been taken from the wait ended. A
// keyed flow is parked again until that message comes.
func (t *Table) Continue(ctx context.Context, q driver.Querier, ended uuid.UUID, own flow.Outgoing) (flow.Outgoing, error) {
	if own.Envelope.Key == "" {
		return own, nil
	}
	k, err := t.open(ctx, q, flow.EndpointOf(own.Envelope.To))
	if err != nil {
		return own, err
	}
	wake, wait := flow.ParkOwn(own)
	if err := t.Waits.Insert(ctx, q, wait); err != nil {
		return own, err
	}
	return wake, k.update(own.Envelope.Key, uuid.Nil, func(k *key) error { return k.move(ended, wait) })
}

// A Cancelled is what follows from a cancellation.
type Cancelled struct {
	// Sent are the first undo or the caller's failure, and the next request's wake-up.
	Sent []flow.Outgoing
	// Dropped are the attachments that no stage will get.
	Dropped []flow.Attachment
	// Undoing says that nothing was done, since the flow is running its undos already.
	Undoing bool
}

// Cancel fails a key's live flow, in the name of by. A stage that is running for it then finds
// its wait gone, and rolls back. A flow that is running its undos already is left to do so.
func (t *Table) Cancel(ctx context.Context, q driver.Querier, endpoint, name, by string) (c Cancelled, err error) {
	k, err := t.open(ctx, q, endpoint)
	if err != nil {
		return c, err
	}
	row, parked, err := k.lockLive(name)
	if err != nil || parked.Return.Unwinding != nil {
		return Cancelled{Undoing: err == nil}, err
	}
	answers := make([]*flow.Envelope, len(row.Parts))
	for i, body := range row.Parts {
		if answers[i], err = flow.Decode(body); err != nil {
			return c, err
		}
	}
	now := k.now().UnixMilli()
	input := flow.Rejoin(parked, flow.Cancellation(parked, answers, by, now), answers)
	in, decision := flow.Receive(input, false)
	changes, err := flow.Apply(flow.Run{In: in, State: in.State, App: t.Waits.App, Now: now}, decision)
	if err != nil {
		return c, err
	}
	if err := k.markHandled(parked, answers); err != nil {
		return c, txn.HalfDone(err)
	}
	if err := k.replace(name, row, parked, changes.Wait); err != nil {
		return c, txn.HalfDone(err)
	}
	return Cancelled{Sent: append(changes.Messages, k.sent...), Dropped: input.Attachments}, nil
}

// lockLive locks the wait of a key's live flow, and returns it with the message in it.
func (k *key) lockLive(name string) (row *driver.Wait, parked *flow.Envelope, err error) {
	for range lookups {
		if k.row, err = k.store.ReadKey(k.ctx, k.q, k.rowID(name)); err != nil {
			return nil, nil, err
		} else if k.row.Wait == uuid.Nil {
			return nil, nil, ErrNotLive
		}
		// The wait of an await may have gone to another flow meanwhile.
		if row, parked, err = k.lockWait(k.row.Wait); err != nil || row != nil && parked.Key == name {
			return row, parked, err
		}
	}
	// The flow is very busy, or the transaction reads from a snapshot. With the key locked, the
	// flow stays where it is, at a small risk of a deadlock.
	err = k.update(name, uuid.Nil, func(k *key) (err error) {
		if row, parked = nil, nil; k.row.Wait != uuid.Nil {
			row, parked, err = k.lockWait(k.row.Wait)
		}
		return err
	})
	if err == nil && row == nil {
		err = ErrNotLive
	}
	return row, parked, err
}

// markHandled is for the answer that completes a wait, which gets its inbox key only with its
// stage. A cancel undoes it with the others, so it must not come again and be late.
func (k *key) markHandled(parked *flow.Envelope, answers []*flow.Envelope) error {
	if len(answers) < parked.Return.Branches {
		return nil
	}
	for _, answer := range answers {
		if _, err := k.store.Remember(k.ctx, k.q, driver.InboxKey{Stage: k.waits.Prefix + parked.To, MessageID: answer.ID}, k.now()); err != nil {
			return err
		}
	}
	return nil
}

// replace moves a cancelled flow from its wait to that of its first undo, if it has one.
func (k *key) replace(name string, row *driver.Wait, parked *flow.Envelope, next *flow.Wait) error {
	if err := k.store.DeleteWait(k.ctx, k.q, row); err != nil {
		return err
	}
	if flow.IsAwait(row.ID, parked) {
		if err := k.waits.RecordCancel(k.ctx, k.q, row.ID); err != nil {
			return err
		}
	}
	if next != nil {
		if err := k.waits.Insert(k.ctx, k.q, next); err != nil {
			return err
		}
	}
	return k.update(name, uuid.Nil, func(k *key) error { return k.move(row.ID, next) })
}
