package mats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// CodeTimeout is the [Failure] code for a stage's "timeout=" running out.
const CodeTimeout = flow.CodeTimeout

// ErrNotWaiting is wrapped by the error of a generated Resume function when no
// flow awaits the key: it is unknown, has been used, or has timed out. It does
// not spoil the transaction.
var ErrNotWaiting = errors.New("no flow is waiting for that key")

// A Result is the answer to one request of a gather.
type Result[Rep any] struct {
	// Value is the reply, if Failure is nil.
	Value   Rep
	Failure *Failure
}

// Resume continues a flow that awaits a key. It is for generated code.
func Resume[T any](ctx context.Context, node *Node, id, name, key string, input T, options []SendOption) error {
	stage := flow.StageID(id, name)
	s, err := newSending(node, stage, input, options)
	if err == nil && s.shapesFlow {
		err = errors.New("the flow has its settings already; the options here are InTx, After, Attach and properties")
	}
	if err == nil {
		err = node.resume(ctx, s, flow.AwaitID(node.prefix, stage, key))
	}
	if err != nil {
		return fmt.Errorf("mats: resume %s with key %q: %w", stage, flow.Cut(key, flow.MaxEndpointID), err)
	}
	return nil
}

func (n *Node) resume(ctx context.Context, s *sending, id uuid.UUID) error {
	s.resumes = true
	taken := false
	err := n.initiate(ctx, s, true, func(tx driver.Querier) (flow.Outgoing, error) {
		wait, err := n.store.TakeWait(ctx, tx, id, uuid.Nil)
		if taken = wait != nil || err != nil; err != nil {
			return flow.Outgoing{}, err
		} else if !taken {
			return flow.Outgoing{}, ErrNotWaiting
		}
		parked, err := flow.Decode(wait.Body)
		if err != nil {
			return flow.Outgoing{}, err
		}
		return flow.Resume(parked, s.Initiation, n.now()), nil
	})
	if err == nil || !taken {
		return err
	}
	// The wait may be gone, and no message has taken its place, so a commit would lose
	// the flow.
	if unit, _ := n.unitOfWork(ctx); unit != nil {
		unit.spoil(faultf(flow.ReasonError, "a Resume failed half way: %v", err))
	} else if s.callersTx != nil {
		_ = s.callersTx.Rollback()
		return fmt.Errorf("%w; the transaction was rolled back", err)
	}
	return err
}

func (t *transaction) park(wait *flow.Wait) error {
	body, err := flow.Encode(wait.Parked)
	if err != nil {
		return blame(err)
	}
	err = t.use(func(ctx context.Context, tx driver.Querier) error {
		return t.node.store.Park(ctx, tx, driver.Wait{ID: wait.ID, Timer: wait.Timer, Stage: t.node.prefix + wait.Parked.To, Body: body})
	})
	if errors.Is(err, driver.ErrWaitExists) {
		return faultf(flow.ReasonError, "another flow is already waiting at %s for the same key", wait.Parked.To)
	}
	return err
}

// rejoin brings an answer or a timer to its wait. It returns the message that
// continues the flow, or nil if this one does not; late says that the wait was
// over already.
func (t *transaction) rejoin(j *job) (in *flow.Envelope, late bool, err error) {
	if t.sql == nil {
		return nil, false, faultf(flow.ReasonRefused, "the flow is parked in a database, and this node has none")
	}
	part := j.Body
	if j.watch != nil && j.in.Return.Branches > 0 { // it may have got properties
		if part, err = flow.Encode(j.in); err != nil {
			return nil, false, blame(err)
		}
	}
	var wait *driver.Wait
	err = t.use(func(ctx context.Context, tx driver.Querier) error {
		ret, store := j.in.Return, t.node.store
		if ret.Branches > 0 {
			parts, size, err := store.AddPart(ctx, tx, ret.Wait, ret.Branch, part, int64(max(len(part), len(j.in.Data))))
			if size > flow.MaxSize {
				return faultf(flow.ReasonRefused, "the replies of a gather may hold %d bytes together", flow.MaxSize)
			}
			if late = parts == 0; err != nil || parts < ret.Branches {
				return err
			}
		}
		wait, err = store.TakeWait(ctx, tx, ret.Wait, ret.Timer)
		late = wait == nil
		return err
	})
	if err != nil || wait == nil {
		return nil, late, err
	}
	in, err = decodeWait(wait, j.in)
	return in, false, err
}

// disarm keeps the timeout from overtaking an answer that came in time, while
// the stage that it came to is being retried or lies among the dead letters. A
// non-persistent flow keeps its timer, since the answer may yet be lost.
func (n *Node) disarm(j *job) error {
	if !j.endsWait || j.in.Return.Timer != uuid.Nil || j.in.Flow.ExpiresAt != 0 {
		return nil
	}
	t := n.begin(time.Time{})
	err := t.use(func(ctx context.Context, tx driver.Querier) error { return n.store.Disarm(ctx, tx, j.in.Return.Wait) })
	if err != nil {
		t.rollback()
		return err
	}
	return t.commit(receipt{settled: func() {}})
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
