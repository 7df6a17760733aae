package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A Unit is application code's share of a transaction: its SQL, and the messages that it
// has sent. It travels in that code's context, and is safe for concurrent use.
type Unit struct {
	// Manager tells which node it belongs to.
	Manager *Manager
	// Cause is the message being handled, or nil in Transact.
	Cause *flow.Envelope

	tx   *Tx
	loan driver.Loan
	// used says that the code may have had an effect.
	used atomic.Bool

	mu      sync.Mutex
	sent    []Message
	sending int // counts the sends that are being encoded
	spoiled error
	closed  bool
}

type unitKey struct{}

var errUnitClosed = errors.New("the context belongs to a stage or transaction that has ended")

// UnitOf returns the unit that ctx belongs to, or nil.
func UnitOf(ctx context.Context) *Unit {
	unit, _ := ctx.Value(unitKey{}).(*Unit)
	return unit
}

// Open lends the transaction to application code until the unit is closed, and returns the
// context for that code.
func (t *Tx) Open(ctx context.Context, cause *flow.Envelope) (context.Context, *Unit) {
	u := &Unit{Manager: t.manager, Cause: cause, tx: t}
	ctx = context.WithValue(ctx, unitKey{}, u)
	u.loan = t.sql.Lend(ctx)
	return ctx, u
}

// Close hands what was sent to the transaction. It returns the error that forbids a
// commit, if there is one. The code may still be running.
func (u *Unit) Close() error {
	var spoiled error
	if u.loan != nil {
		spoiled = u.loan.End()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	u.tx.sent, u.tx.used = append(u.tx.sent, u.sent...), u.tx.used || u.used.Load()
	if u.sending > 0 {
		return cmp.Or(spoiled, errors.New("a send was still under way on another goroutine"))
	}
	return cmp.Or(spoiled, u.spoiled)
}

// SQL returns the transaction for the code's statements. It is nil without a database.
func (u *Unit) SQL() driver.Querier {
	u.used.Store(true)
	return u.loan
}

// An Encoder makes the messages of a send. It may use the transaction that the send joins.
type Encoder func(context.Context, driver.Querier) ([]Message, error)

// Send adds the messages that encode returns, which have the given attachments. An error
// that wraps [ErrHalfDone] spoils the transaction.
func (u *Unit) Send(ctx context.Context, attachments []flow.Attachment, encode Encoder) error {
	u.mu.Lock()
	if u.closed {
		u.mu.Unlock()
		return errUnitClosed
	}
	u.sending++
	u.mu.Unlock()

	messages, err := encode(u.tx.countBlobUses(ctx, attachments), u.SQL())
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sending--
	switch {
	case errors.Is(err, ErrHalfDone):
		u.spoiled = cmp.Or[error](u.spoiled, fault.Errorf(flow.ReasonError, "%v", err))
		return err
	case err != nil:
		return err
	case u.closed:
		u.Manager.discard(messages...)
		return errUnitClosed
	}
	u.sent = append(u.sent, messages...)
	return nil
}

// Load returns the data of an attachment.
func (u *Unit) Load(ctx context.Context, a flow.Attachment) ([]byte, error) {
	return u.Manager.Blobs.Load(u.tx.countBlobUses(ctx, []flow.Attachment{a}), a)
}

// spoil keeps the transaction from committing.
func (u *Unit) spoil(cause *fault.Fault) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.spoiled = cmp.Or[error](u.spoiled, cause)
}

// Nest runs a Transact inside the unit. Its half-done work cannot be undone apart from the
// rest, so unless it succeeds, nothing commits.
func (u *Unit) Nest(ctx context.Context, work func(context.Context, driver.Querier) error) error {
	u.mu.Lock()
	closed := u.closed
	u.mu.Unlock()
	if closed {
		return fmt.Errorf("mats: %w", errUnitClosed)
	}
	err := fault.ErrPanicked
	defer func() {
		if err != nil {
			u.spoil(fault.Errorf(flow.ReasonError, "a nested Transact failed: %v", err))
		}
	}()
	err = work(ctx, u.SQL())
	return err
}
