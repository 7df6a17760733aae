package mats

import (
	"context"
	"errors"
	"fmt"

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
		wait, err := n.store.LockWait(ctx, tx, id)
		if wait == nil && err == nil {
			// It may have waited for a stage that then parked under the same key again.
			wait, err = n.store.LockWait(ctx, tx, id)
		}
		if taken = err != nil || wait != nil && !wait.TimedOut; !taken {
			return flow.Outgoing{}, ErrNotWaiting
		}
		if err == nil {
			err = n.store.DeleteWait(ctx, tx, wait)
		}
		if err != nil {
			return flow.Outgoing{}, err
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
	if t.sql == nil {
		return Refuse(errors.New("the flow has to be parked in a database, and this node has none"))
	}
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
