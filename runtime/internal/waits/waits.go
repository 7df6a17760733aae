// Package waits parks flows in the database, and brings them back.
//
// A timeout, a gather and an await can each go on in several ways, of which only one may be
// taken. So the flow's next message, less its input, is kept in a row. An answer, a timer or
// a resume continues the flow by deleting that row, in the transaction that acts on it.
//
// This package only reads and writes the rows. Which decisions park a flow, and who wins a
// wait, are rules of package flow.
package waits

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// ErrNotWaiting is the error of a resume that finds no flow.
var ErrNotWaiting = errors.New("no flow is waiting for that key")

// A Table is the parked flows of one node's database.
type Table struct {
	Database    database.Database
	App, Prefix string
	Clock       driver.Clock
	SizeLimit   flow.SizeLimit
	// LateSuccess hears of each successful answer that came after its timeout and has no undo.
	LateSuccess func(*flow.Envelope)
	// Unclaimed hears of each held resume that no flow has come for in time.
	Unclaimed func(resume *flow.Envelope, key string)
}

// use runs statements on the rows, in tx.
func (t *Table) use(tx *txn.Tx, work func(context.Context, driver.Waits, driver.Querier) error) error {
	store, err := t.Database.Store()
	if err != nil {
		return fault.Refusef("a flow that is parked %w", err)
	}
	return tx.Use(func(ctx context.Context, q driver.Querier) error { return work(ctx, store, q) })
}

// Finish follows the stages that a claim led to. It deletes the wait that they have ended,
// if that is still to do, and parks the flow in next, unless that is nil. It comes last so
// that its locks are brief.
func (t *Table) Finish(tx *txn.Tx, claim Claim, next *flow.Wait) error {
	if claim.Ended != nil {
		if err := t.delete(tx, claim.Ended); err != nil {
			return err
		}
	}
	if next == nil {
		return nil
	}
	return t.use(tx, func(ctx context.Context, _ driver.Waits, q driver.Querier) error { return t.Insert(ctx, q, next) })
}

// Insert parks a flow.
func (t *Table) Insert(ctx context.Context, q driver.Querier, wait *flow.Wait) error {
	rows, err := t.Database.Store()
	if err != nil {
		return err
	}
	row, err := t.Row(wait)
	if err != nil {
		return err
	}
	if err = rows.Park(ctx, q, row); errors.Is(err, driver.ErrWaitExists) {
		return fault.Errorf(flow.ReasonError, "another flow is already waiting at %s for the same key", wait.Parked.To)
	}
	return err
}

// Row returns a wait as it is stored.
func (t *Table) Row(wait *flow.Wait) (row driver.Wait, err error) {
	e := wait.Parked
	row = driver.Wait{ID: wait.ID, Timer: wait.Timer, WaitInfo: driver.WaitInfo{
		Stage: t.Prefix + e.To, Activity: string(wait.Activity), Since: t.Clock.Now(),
		Key: e.Key, AwaitKey: flow.Searchable(wait.AwaitKey, flow.MaxKey), TraceID: flow.Searchable(e.Flow.TraceID, flow.MaxTraceID),
	}}
	if wait.Due != 0 {
		row.Due = time.UnixMilli(wait.Due)
	}
	encode := flow.Encode
	if wait.Activity == flow.Awaiting && e.Key == "" { // Its resume takes the whole flow through the broker.
		encode = t.SizeLimit.Encode
	}
	if row.Body, err = encode(e); err != nil {
		return row, fault.From(err)
	}
	return row, nil
}

func (t *Table) delete(tx *txn.Tx, row *driver.Wait) error {
	return t.use(tx, func(ctx context.Context, rows driver.Waits, q driver.Querier) error {
		return rows.DeleteWait(ctx, q, row)
	})
}

// Take deletes the wait of an await, and returns the flow that was parked in it. If q must not
// commit after an error, that wraps [txn.ErrHalfDone].
func (t *Table) Take(ctx context.Context, q driver.Querier, id uuid.UUID) (*flow.Envelope, error) {
	row, err := t.lockAwait(ctx, q, id)
	if err != nil {
		return nil, err
	}
	if flow.Arrive(flow.Return{}, stateOf(row)) != flow.Won {
		return nil, ErrNotWaiting
	}
	return t.take(ctx, q, row)
}

func (t *Table) lockAwait(ctx context.Context, q driver.Querier, id uuid.UUID) (*driver.Wait, error) {
	rows, err := t.Database.Store()
	if err != nil {
		return nil, fmt.Errorf("%w: Resume %w", jsonvalue.ErrUnsendable, err)
	}
	if row, err := rows.LockWait(ctx, q, id); row != nil || err != nil {
		return row, err
	}
	// The lock may have waited for a stage that then parked under the same key again.
	return rows.LockWait(ctx, q, id)
}

func (t *Table) take(ctx context.Context, q driver.Querier, row *driver.Wait) (*flow.Envelope, error) {
	rows, err := t.Database.Store()
	if err != nil {
		return nil, err
	}
	parked, err := flow.Decode(row.Body)
	if err != nil {
		return nil, err
	}
	if err = rows.DeleteWait(ctx, q, row); err == nil {
		err = t.recordUsed(ctx, q, row.ID)
	}
	return parked, txn.HalfDone(err)
}
