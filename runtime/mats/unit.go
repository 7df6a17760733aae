package mats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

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

	// used says that the code may have had an effect.
	used atomic.Bool

	mu      sync.Mutex
	sends   []outbound
	sending int // how many sends are being prepared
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

func (u *unitOfWork) open(ctx context.Context, t *transaction, cause *flow.Envelope) context.Context {
	u.node, u.cause = t.node, cause
	ctx = context.WithValue(ctx, unitOfWorkKey{}, u)
	if t.sql != nil {
		u.tx = t.sql.Lend(ctx)
	}
	return ctx
}

// close hands what was sent to the transaction, and returns the error that
// forbids a commit, if any.
func (u *unitOfWork) close(t *transaction) error {
	var spoiled error
	if u.tx != nil {
		spoiled = u.tx.End()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	t.out, t.used = append(t.out, u.sends...), t.used || u.used.Load()
	if u.sending > 0 {
		return cmp.Or(spoiled, errors.New("a send was still under way on another goroutine"))
	}
	return cmp.Or(spoiled, u.spoiled)
}

// send adds the message that prepare returns.
func (u *unitOfWork) send(prepare func(driver.Querier) (outbound, error)) error {
	u.mu.Lock()
	if u.closed {
		u.mu.Unlock()
		return errTransactionOver
	}
	u.sending++
	u.mu.Unlock()

	out, err := prepare(u.tx)
	u.used.Store(true)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sending--
	switch {
	case err != nil:
		return err
	case u.closed:
		u.node.discard(out)
		return errTransactionOver
	}
	u.sends = append(u.sends, out)
	return nil
}

func (u *unitOfWork) spoil(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.spoiled = cmp.Or(u.spoiled, err)
}

// join runs a nested Transact. Its half-done work cannot be undone apart from
// the rest, so unless it succeeds, nothing commits.
func (u *unitOfWork) join(ctx context.Context, work func(context.Context, Tx) error) error {
	u.mu.Lock()
	closed := u.closed
	u.mu.Unlock()
	if closed {
		return fmt.Errorf("mats: %w", errTransactionOver)
	}
	u.used.Store(true)
	err := errPanicked
	defer func() {
		if err != nil {
			u.spoil(faultf(flow.ReasonError, "a nested Transact failed: %v", err))
		}
	}()
	err = work(ctx, u.tx)
	return err
}
