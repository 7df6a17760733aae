package waits

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// The key of an await has a record of what last happened to it, which is kept for as long as
// the inbox's keys. Parking and holding both begin by replacing that record. That locks it, so
// whichever comes second finds the other's row, at any isolation level.
var (
	// awaited says that a flow awaits the key, or has done so until a timeout or a cancel.
	awaited = uuid.UUID{15: 1}
	// used says that a resume has reached a flow.
	used = uuid.UUID{15: 2}
	// held says that a resume waits for a flow.
	held = uuid.UUID{15: 3}
)

// record replaces the record of an await. It returns the earlier one, which is zero if that is
// too old to count.
func (t *Table) record(ctx context.Context, q driver.Querier, await uuid.UUID, latest driver.DatedID) (driver.DatedID, error) {
	store, err := t.Database.Store()
	if err != nil {
		return driver.DatedID{}, err
	}
	earlier, err := store.SwapLatest(ctx, q, driver.InboxKey{Stage: t.Prefix + "~await", MessageID: await}, latest)
	if t.Clock.Now().Sub(earlier.At) >= relay.Retention {
		return driver.DatedID{}, err
	}
	return earlier, err
}

func (t *Table) setRecord(ctx context.Context, q driver.Querier, await uuid.UUID, latest driver.DatedID) error {
	_, err := t.record(ctx, q, await, latest)
	return err
}

// recordAwaited notes that a key is awaited until the given time, and reports whether a resume
// is held for it. A key that is used stays so.
func (t *Table) recordAwaited(ctx context.Context, q driver.Querier, await uuid.UUID, until time.Time) (isHeld bool, err error) {
	earlier, err := t.record(ctx, q, await, driver.DatedID{ID: awaited, At: until})
	if err == nil && earlier.ID == used {
		err = t.setRecord(ctx, q, await, earlier)
	}
	return earlier.ID == held, err
}

func (t *Table) recordUsed(ctx context.Context, q driver.Querier, await uuid.UUID) error {
	return t.setRecord(ctx, q, await, driver.DatedID{ID: used, At: t.Clock.Now()})
}

// RecordCancel notes that an await has ended without a resume, so that none is held for it.
func (t *Table) RecordCancel(ctx context.Context, q driver.Querier, await uuid.UUID) error {
	_, err := t.recordAwaited(ctx, q, await, t.Clock.Now())
	return err
}

// TakeOrReserve is Take for a resume that may be held until the given time. If it returns
// neither a flow nor an error, the key is reserved, and q must not commit without a Hold.
func (t *Table) TakeOrReserve(ctx context.Context, q driver.Querier, await uuid.UUID, until time.Time) (*flow.Envelope, error) {
	row, err := t.lockAwait(ctx, q, await)
	if err != nil {
		return nil, err
	}
	earlier, err := t.record(ctx, q, await, driver.DatedID{ID: held, At: until})
	if err == nil && row == nil { // The record may have waited for a flow that was parking.
		row, err = t.lockAwait(ctx, q, await)
	}
	switch {
	case err != nil:
		return nil, txn.HalfDone(err)
	case row == nil && earlier.ID == uuid.Nil:
		return nil, nil
	case row != nil && !row.TimedOut && earlier.ID != used:
		parked, err := t.take(ctx, q, row)
		return parked, txn.HalfDone(err)
	}
	if err := t.setRecord(ctx, q, await, earlier); err != nil {
		return nil, txn.HalfDone(err)
	}
	return nil, ErrNotWaiting
}

// Hold parks the timer from [flow.HoldResume], once that has been encoded.
func (t *Table) Hold(ctx context.Context, q driver.Querier, timer flow.Outgoing, key string) error {
	id := flow.HeldID(timer.Envelope.Return.Hold.Await)
	return t.Insert(ctx, q, &flow.Wait{ID: id, Timer: timer.Timer, Parked: timer.Envelope, Activity: flow.Held, Due: timer.Due, AwaitKey: key})
}

// ClaimHeld comes before a flow is parked in next. If that is an await whose resume is held, it
// has the flow go on. It returns the wait to park the flow in, which may then be nil.
func (t *Table) ClaimHeld(ctx context.Context, tx *txn.Tx, next *flow.Wait) (*flow.Wait, error) {
	if next == nil || next.Activity != flow.Awaiting {
		return next, nil
	}
	now := t.Clock.Now().UnixMilli()
	var row *driver.Wait
	err := t.use(tx, func(ctx context.Context, rows driver.Waits, q driver.Querier) error {
		if isHeld, err := t.recordAwaited(ctx, q, next.ID, time.UnixMilli(max(now, next.Due))); !isHeld || err != nil {
			return err
		}
		var err error
		if row, err = rows.LockWait(ctx, q, flow.HeldID(next.ID)); row == nil {
			return err
		}
		if err := rows.DeleteWait(ctx, q, row); err != nil {
			return err
		}
		return t.recordUsed(ctx, q, next.ID)
	})
	if err != nil || row == nil {
		return next, err
	}
	resume, err := flow.Decode(row.Body)
	if err != nil {
		return nil, fault.Errorf(flow.ReasonUndecodable, "the held resume: %w", err)
	}
	tx.CancelTimer(next.Timer)
	tx.ReleaseBlobs(resume.Attachments)
	own, wait := flow.ResumeHeld(next.Parked, resume, now)
	if _, err := tx.Send(ctx, own); err != nil {
		return nil, fault.From(err)
	}
	return wait, nil
}

// expire acts on the timer of a held resume. Unless a flow has claimed that, it is dropped, and
// its key is as it was before.
func (t *Table) expire(tx *txn.Tx, timer *flow.Envelope) error {
	await := timer.Return.Hold.Await
	return t.use(tx, func(ctx context.Context, rows driver.Waits, q driver.Querier) error {
		earlier, err := t.record(ctx, q, await, driver.DatedID{})
		if err != nil {
			return err
		}
		row, err := rows.LockWait(ctx, q, flow.HeldID(await))
		if err != nil {
			return err
		}
		unclaimed := row != nil && row.Timer == timer.ID
		if !unclaimed || earlier.ID != held {
			err = t.setRecord(ctx, q, await, earlier)
		}
		if !unclaimed || err != nil {
			return err
		}
		tx.ReleaseBlobs(timer.Attachments)
		tx.OnCommit(func() { t.Unclaimed(timer, row.AwaitKey) })
		row.Timer = uuid.Nil // Its own row is the sweeper's to delete.
		return rows.DeleteWait(ctx, q, row)
	})
}
