package mats

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A reunion is a parked flow and the answer or timer that has won it.
type reunion struct {
	wait *driver.Wait
	// in is the message that continues the flow.
	in *flow.Envelope
	// contested says that the wait still has a timer on record.
	contested bool
}

// rejoin brings an answer or a timer to its wait, which it locks. It returns nil if
// this message does not continue the flow; late says that it never could.
func (t *transaction) rejoin(j *job) (r *reunion, late bool, err error) {
	if t.sql == nil {
		return nil, false, faultf(flow.ReasonRefused, "the flow is parked in a database, and this node has none")
	}
	if j.in.Return.Branches == 0 || t.shared {
		return t.lockWait(j)
	}
	// The answers of a gather all update one row, where a stricter level would fail
	// all but one of those that meet. The stage gets a transaction of its own.
	t.sql.ReadCommitted()
	if r, late, err = t.lockWait(j); r == nil || !j.in.MayBeLost() {
		return r, late, err
	}
	// Such an answer counts only together with its stage, which needs the usual level.
	t.sql.Rollback()
	t.sql = t.node.store.Begin(j.Arrived)
	return t.lockWait(j)
}

// lockWait is rejoin in the transaction as it is.
func (t *transaction) lockWait(j *job) (r *reunion, late bool, err error) {
	ret := j.in.Return
	part := driver.Part{Branch: ret.Branch, Branches: ret.Branches, Body: j.Body}
	if j.watch != nil && ret.Branches > 0 { // it may have got properties
		if part.Body, err = flow.Encode(j.in); err != nil {
			return nil, false, blame(err)
		}
	}
	part.Size = int64(max(len(part.Body), len(j.in.Data)))
	var wait *driver.Wait
	err = t.use(func(ctx context.Context, tx driver.Querier) (err error) {
		if ret.Branches > 0 {
			parts, size, err := t.node.store.AddPart(ctx, tx, ret.Wait, part)
			if size > flow.MaxSize {
				return faultf(flow.ReasonRefused, "the replies of a gather may hold %d bytes together", flow.MaxSize)
			}
			if late = parts == 0; err != nil || parts < ret.Branches {
				return err
			}
		}
		wait, err = t.node.store.LockWait(ctx, tx, ret.Wait)
		late = wait == nil || !mayEnd(wait, ret.Timer)
		return err
	})
	if err != nil || late || wait == nil {
		return nil, late, err
	}
	r = &reunion{wait: wait, contested: wait.Timer != uuid.Nil}
	if ret.Timer != uuid.Nil {
		// Its row is the sweeper's to delete. MySQL would lock the gap that it leaves.
		wait.Timer, wait.TimedOut = uuid.Nil, true
	}
	if r.in, err = decodeWait(wait, j.in); err != nil {
		return nil, false, err
	}
	return r, false, nil
}

// mayEnd reports whether a wait is open to a timer or, given zero, to an answer.
func mayEnd(wait *driver.Wait, timer uuid.UUID) bool {
	if timer == uuid.Nil {
		return !wait.TimedOut
	}
	return wait.TimedOut || wait.Timer == timer
}

func decodeWait(wait *driver.Wait, last *flow.Envelope) (*flow.Envelope, error) {
	parked, err := flow.Decode(wait.Body)
	parts := make([]*flow.Envelope, len(wait.Parts))
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i], err = flow.Decode(wait.Parts[i])
	}
	if err != nil {
		return nil, faultf(flow.ReasonUndecodable, "the parked flow: %w", err)
	}
	return flow.Rejoin(parked, last, parts), nil
}

// secure commits the win before the stage runs, so that a rollback cannot hand it to
// a rival, and the stage starts with a fresh transaction and no locks. It returns the
// wait, to be deleted in that. The wait is deleted at once instead:
//   - in a batch, whose transaction is not the job's own;
//   - for an answer that may be lost, whose wait must keep its timer;
//   - for an await, so that a Resume waits to see if the stage awaits again.
func (t *transaction) secure(j *job, r *reunion) (*driver.Wait, error) {
	if t.shared || j.in.MayBeLost() || flow.IsAwait(r.wait.ID, r.in) {
		return nil, t.deleteWait(r.wait)
	}
	if err := t.decideWait(r); err != nil {
		return nil, err
	}
	err := t.commitSQL(driver.Changes{}, true)
	t.sql = t.node.store.Begin(j.Arrived)
	return r.wait, err
}

func (t *transaction) decideWait(r *reunion) error {
	if !r.contested { // to write again would conflict with another copy of the winner
		return nil
	}
	err := t.use(func(ctx context.Context, tx driver.Querier) error { return t.node.store.DecideWait(ctx, tx, r.wait) })
	r.wait.Timer = uuid.Nil
	return err
}

func (t *transaction) deleteWait(wait *driver.Wait) error {
	return t.use(func(ctx context.Context, tx driver.Querier) error { return t.node.store.DeleteWait(ctx, tx, wait) })
}

// beginAfterFailure begins the transaction that sets a failed job aside, and returns
// the flow that the job has won, if any.
func (n *Node) beginAfterFailure(j *job) (*transaction, *reunion, error) {
	t := n.begin(time.Time{})
	if !j.endsWait {
		return t, nil, nil
	}
	r, _, err := t.rejoin(j)
	if r != nil {
		return t, r, nil
	}
	t.rollback()
	if isTransient(err) {
		return nil, nil, err
	}
	return n.begin(time.Time{}), nil, nil
}

// unpark moves a flow from its wait into a dead letter. That is then as whole as any
// other, and deleting it leaves no wait behind.
func (t *transaction) unpark(r *reunion, letter *driver.Message, winner *flow.Envelope, key driver.InboxKey) error {
	body, err := flow.Encode(r.in)
	if err != nil { // it is too large for a message, so the letter only leads to it
		return t.decideWait(r)
	}
	letter.Body, t.keys = body, []driver.InboxKey{key}
	t.replies = []attach.Reply{{Envelope: winner, Kept: r.in.Attachments}}
	return t.deleteWait(r.wait)
}
