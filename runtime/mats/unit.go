package mats

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A unitOfWork is application code's share of a transaction: its SQL, and the
// messages that it has sent. It travels in that code's context.
type unitOfWork struct {
	node *Node
	tx   driver.Loan
	// cause is the message being handled, or nil in Transact.
	cause *flow.Envelope

	mu      sync.Mutex
	sends   []driver.Message
	spoiled error
	closed  bool
}

type unitOfWorkKey struct{}

var errTransactionOver = errors.New("the context belongs to a stage or transaction that has ended")

// unitOfWork returns the one that ctx belongs to, or nil.
func (n *Node) unitOfWork(ctx context.Context) (*unitOfWork, error) {
	unit, _ := ctx.Value(unitOfWorkKey{}).(*unitOfWork)
	if unit != nil && unit.node != n {
		return nil, fmt.Errorf("the context belongs to a transaction of the node %q, which the node %q cannot join; "+
			"use a client of that node, or an unrelated context to act outside the transaction", unit.node.app, n.app)
	}
	return unit, nil
}

func (u *unitOfWork) open(ctx context.Context, t transaction, cause *flow.Envelope) context.Context {
	u.node, u.cause = t.node, cause
	ctx = context.WithValue(ctx, unitOfWorkKey{}, u)
	if t.sql != nil {
		u.tx = t.sql.Lend(ctx)
	}
	return ctx
}

// close returns what was sent, and the error that forbids a commit, if any.
func (u *unitOfWork) close() ([]driver.Message, error) {
	var spoiled error
	if u.tx != nil {
		spoiled = u.tx.End()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	if spoiled == nil {
		spoiled = u.spoiled
	}
	return u.sends, spoiled
}

func (u *unitOfWork) add(messages ...driver.Message) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return errTransactionOver
	}
	u.sends = append(u.sends, messages...)
	return nil
}

// join runs a nested Transact. Its half-done work cannot be undone apart from
// the rest, so unless it succeeds, nothing commits.
func (u *unitOfWork) join(ctx context.Context, work func(context.Context, Tx) error) error {
	if err := u.add(); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	err := errors.New("it panicked")
	defer func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if err != nil && u.spoiled == nil {
			u.spoiled = faultf(flow.ReasonError, "a nested Transact failed: %v", err)
		}
	}()
	err = work(ctx, u.tx)
	return err
}
