package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// maxConflicts is how often a send's own transaction is tried again after a deadlock.
const maxConflicts = 10

// A composer makes the messages of a send. It may use the transaction that the send joins.
type composer func(context.Context, driver.Querier) ([]flow.Outgoing, error)

// Send starts a flow.
func (n *Node) Send(ctx context.Context, s *Send) error { return n.initiate(ctx, s, n.firstMessage(s)) }

func (n *Node) firstMessage(s *Send) composer {
	return func(context.Context, driver.Querier) ([]flow.Outgoing, error) {
		first, err := flow.Start(s.Initiation, n.now())
		return []flow.Outgoing{first}, err
	}
}

// Resume continues the flow that awaits a key at the stage that s is addressed to.
func (n *Node) Resume(ctx context.Context, s *Send, key string) error {
	if s.ShapesFlow {
		return errors.New("the flow has its settings already; the options here are InTx, After, Hold, Attach and properties")
	}
	return n.resumeWait(ctx, s, flow.AwaitID(n.config.Prefix, s.To, key), key)
}

// resumeWait continues the flow that is parked under id. Only a resume that holds needs key.
func (n *Node) resumeWait(ctx context.Context, s *Send, id uuid.UUID, key string) error {
	return n.initiate(ctx, s, func(ctx context.Context, tx driver.Querier) ([]flow.Outgoing, error) {
		parked, held, err := n.takeOrHold(ctx, tx, s, id, key)
		if parked == nil || err != nil {
			return held, err
		}
		next, err := n.connection.Load().keys.Continue(ctx, tx, id, flow.Resume(parked, s.Initiation, n.now()))
		return []flow.Outgoing{next}, txn.HalfDone(err)
	})
}

// initiate sends the message that compose returns, in the transaction of ctx if it has one.
func (n *Node) initiate(ctx context.Context, s *Send, compose composer) error {
	unit, err := n.unitOf(ctx)
	switch {
	case err != nil:
		return err
	case unit != nil && s.CallersTx != nil:
		return errors.New("InTx names one transaction, and the context belongs to another")
	case unit != nil:
		return sendIn(ctx, unit, s, compose)
	}
	return n.observeInitiation(ctx, Initiation{s.Kind, s.To}, func(ctx context.Context, done *Completion) error {
		return n.sendOutside(ctx, s, compose, done)
	})
}

// sendOutside is for a context without a transaction. The message goes in the caller's own,
// in a new one if it needs the database, or else straight to the broker.
func (n *Node) sendOutside(ctx context.Context, s *Send, compose composer, done *Completion) error {
	c, err := n.beginSend(ctx)
	if err != nil {
		return err
	}
	defer n.life.Senders.Done()
	needsTx := s.After > 0 || s.takesWait() || c.txns.IsOrdered(s.Turn)
	store, err := n.db.Store()
	switch {
	case err != nil && (needsTx || s.CallersTx != nil):
		return fmt.Errorf("%w: a timer, InTx, Resume or Cancel %w", jsonvalue.ErrUnsendable, err)
	case s.CallersTx != nil:
		if err := store.CheckTx(ctx, s.CallersTx); err != nil {
			return fmt.Errorf("InTx: %w", err)
		}
	case needsTx:
		return n.sendInOwnTx(ctx, s, compose, done)
	}
	messages, err := encode(ctx, c.txns, s.CallersTx, s, compose)
	began := time.Now()
	switch {
	case errors.Is(err, txn.ErrHalfDone):
		_ = s.CallersTx.Rollback()
		return fmt.Errorf("%w; the transaction was rolled back", err)
	case err != nil:
		return err
	case s.CallersTx != nil:
		c.relay.SweepSoon()
	default:
		if err := c.txns.Publish(ctx, messages[0]); err != nil {
			return err
		}
	}
	done.Sent, done.Publish = messages, time.Since(began)
	return nil
}

// sendInOwnTx has no application code in its transaction, and so can run that again.
func (n *Node) sendInOwnTx(ctx context.Context, s *Send, compose composer, done *Completion) error {
	return retryConflicts(ctx, func() error {
		return n.transact(ctx, done, (*txn.Tx).ReadCommitted, func(ctx context.Context, _ driver.Querier) error {
			return sendIn(ctx, txn.UnitOf(ctx), s, compose)
		})
	})
}

// retryConflicts repeats a transaction that has no application code in it.
func retryConflicts(ctx context.Context, try func() error) (err error) {
	for range maxConflicts {
		if err = try(); !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil {
			break
		}
	}
	return err
}

// unitOf returns the unit of work that ctx belongs to, or nil.
func (n *Node) unitOf(ctx context.Context) (*txn.Unit, error) {
	unit := txn.UnitOf(ctx)
	if unit != nil && unit.Manager.Life != n.life {
		return nil, fmt.Errorf("the context belongs to a transaction of the node %q, which the node %q cannot join; "+
			"use a client of that node, or an unrelated context to act outside the transaction", unit.Manager.App, n.config.App)
	}
	return unit, nil
}

// beginSend is as [lifecycle.Life.BeginSend].
func (n *Node) beginSend(ctx context.Context) (*connection, error) {
	if err := n.life.BeginSend(ctx); err != nil {
		return nil, err
	}
	c := n.connection.Load()
	if c == nil { // The node is stopping, and never got as far as Connected.
		n.life.Senders.Done()
		return nil, lifecycle.ErrNotRunning
	}
	return c, nil
}

func sendIn(ctx context.Context, unit *txn.Unit, s *Send, compose composer) error {
	s.Parent = unit.Cause
	return unit.Send(ctx, s.Attachments, func(ctx context.Context, tx driver.Querier) ([]txn.Message, error) {
		return encode(ctx, unit.Manager, tx, s, compose)
	})
}

// takesWait reports whether the send continues a parked flow.
func (s *Send) takesWait() bool { return s.Kind == ByResume || s.Kind == ByCancel }

// encode puts the messages in the outbox at once if they cannot wait for the node's commit:
// only the caller knows when its own transaction commits, and those of a parked flow have to
// stand or fall with the deletion of its wait, even at a savepoint.
func encode(ctx context.Context, txns *txn.Manager, tx driver.Querier, s *Send, compose composer) ([]txn.Message, error) {
	outgoing, err := compose(ctx, tx)
	if err != nil {
		return nil, err
	}
	encodeOne := txns.Encode
	if s.CallersTx != nil || s.takesWait() {
		encodeOne = txns.Enqueue
	}
	messages := make([]txn.Message, len(outgoing))
	for i := range outgoing {
		if messages[i], err = encodeOne(ctx, tx, outgoing[i]); err != nil && s.takesWait() {
			return nil, txn.HalfDone(err) // A commit would lose the flow.
		} else if err != nil {
			return nil, err
		}
	}
	if s.encoded != nil {
		err = txn.HalfDone(s.encoded())
	}
	return messages, err
}
