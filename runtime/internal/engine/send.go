package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

// A composer makes the message of a send. It may use the transaction that the send joins.
type composer func(context.Context, driver.Querier) (flow.Outgoing, error)

// Send starts a flow.
func (n *Node) Send(ctx context.Context, s *Send) error { return n.initiate(ctx, s, n.firstMessage(s)) }

func (n *Node) firstMessage(s *Send) composer {
	return func(context.Context, driver.Querier) (flow.Outgoing, error) { return flow.Start(s.Initiation, n.now()) }
}

// Resume continues the flow that awaits a key at the stage that s is addressed to.
func (n *Node) Resume(ctx context.Context, s *Send, key string) error {
	if s.ShapesFlow {
		return errors.New("the flow has its settings already; the options here are InTx, After, Attach and properties")
	}
	taken := false
	err := n.initiate(ctx, s, func(ctx context.Context, tx driver.Querier) (flow.Outgoing, error) {
		parked, err := n.connection.Load().waits.Take(ctx, tx, flow.AwaitID(n.config.Prefix, s.To, key))
		if taken = !errors.Is(err, waits.ErrNotWaiting) && !errors.Is(err, database.ErrNone); err != nil {
			return flow.Outgoing{}, err
		}
		return flow.Resume(parked, s.Initiation, n.now()), nil
	})
	if err == nil || !taken {
		return err
	}
	// The wait may be gone, and no message has taken its place, so a commit would lose the flow.
	if unit := txn.UnitOf(ctx); unit != nil {
		unit.Spoil(fault.Errorf(flow.ReasonError, "a Resume failed half way: %v", err))
	} else if s.CallersTx != nil {
		_ = s.CallersTx.Rollback()
		return fmt.Errorf("%w; the transaction was rolled back", err)
	}
	return err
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
	needsTx := s.After > 0 || s.Kind == ByResume
	store, err := n.db.Store()
	switch {
	case err != nil && (needsTx || s.CallersTx != nil):
		return fmt.Errorf("%w: a timer, InTx or Resume %w", jsonvalue.ErrUnsendable, err)
	case needsTx && s.CallersTx == nil:
		return n.transact(ctx, done, func(ctx context.Context, _ driver.Querier) error {
			return sendIn(ctx, txn.UnitOf(ctx), s, compose)
		})
	}
	c, err := n.beginSend(ctx)
	if err != nil {
		return err
	}
	defer n.life.Senders.Done()
	if s.CallersTx != nil {
		if err := store.CheckTx(ctx, s.CallersTx); err != nil {
			return fmt.Errorf("InTx: %w", err)
		}
	}
	m, err := encode(ctx, c.txns, s.CallersTx, s, compose)
	if err != nil {
		return err
	}
	began := time.Now()
	if s.CallersTx != nil {
		c.relay.SweepSoon()
	} else if err := c.txns.Publish(ctx, m); err != nil {
		return err
	}
	done.Sent, done.Publish = []txn.Message{m}, time.Since(began)
	return nil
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
	return unit.Send(ctx, s.Attachments, func(ctx context.Context, tx driver.Querier) (txn.Message, error) {
		return encode(ctx, unit.Manager, tx, s, compose)
	})
}

// encode puts the message in the outbox at once if it cannot wait for the node's commit: only
// the caller knows when its own transaction commits, and a resume has to stand or fall with
// the deletion of its wait, even at a savepoint.
func encode(ctx context.Context, txns *txn.Manager, tx driver.Querier, s *Send, compose composer) (txn.Message, error) {
	outgoing, err := compose(ctx, tx)
	switch {
	case err != nil:
		return txn.Message{}, err
	case s.CallersTx != nil || s.Kind == ByResume:
		return txns.Enqueue(ctx, tx, outgoing)
	}
	return txns.Encode(ctx, outgoing)
}
