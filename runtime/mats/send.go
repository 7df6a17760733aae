package mats

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// sending is a send, with its options applied.
type sending struct {
	flow.Initiation
	callersTx        *sqlx.Tx
	replyAttachments *map[string][]byte
	nonPersistent    bool
	shapesFlow       bool
}

func newSending[T any](n *Node, to string, value T, options []SendOption) (*sending, error) {
	data, err := flow.Marshal(&value)
	if err != nil {
		return nil, err
	}
	s := &sending{Initiation: flow.Initiation{
		Flow: flow.Identity{ID: uuid.Must(uuid.NewV7()), App: n.app, AppVersion: n.version},
		To:   to,
		Data: data,
	}}
	for _, option := range options {
		if err := option.adjustSend(s); err != nil {
			return nil, err
		}
	}
	switch {
	case s.TimeToLive != 0 && !s.nonPersistent:
		return nil, errors.New("TimeToLive would lose a persistent flow; add NonPersistent")
	case s.TimeToLive == 0 && s.nonPersistent:
		s.TimeToLive = millis(defaultTimeToLive)
	}
	return s, nil
}

// send starts a flow.
func (n *Node) send(ctx context.Context, s *sending) error {
	return n.initiate(ctx, s, s.After > 0, func(driver.Querier) (flow.Outgoing, error) {
		return flow.Start(s.Initiation, n.now())
	})
}

// initiate sends the message that compose returns, in whichever transaction the
// send belongs to. If it belongs to none, needsTx says whether to open one.
func (n *Node) initiate(ctx context.Context, s *sending, needsTx bool, compose func(driver.Querier) (flow.Outgoing, error)) error {
	unit, err := n.unitOfWork(ctx)
	switch {
	case err != nil:
		return err
	case s.replyAttachments != nil:
		return errors.New("ReplyAttachments is for Call")
	case unit != nil && s.callersTx != nil:
		return errors.New("InTx names one transaction, and the context belongs to another")
	case n.store == nil && (needsTx || s.callersTx != nil):
		return fmt.Errorf("%w: timers, InTx and Resume need a database: set Config.Store", ErrUnsendable)
	}
	prepare := func(tx driver.Querier) (outbound, error) {
		outgoing, err := compose(tx)
		if err != nil {
			return outbound{}, err
		}
		return n.encode(ctx, outgoing)
	}
	if unit != nil {
		s.Parent = unit.cause
		return unit.send(prepare)
	}
	if needsTx && s.callersTx == nil {
		return n.Transact(ctx, func(ctx context.Context, _ Tx) error { return n.initiate(ctx, s, true, compose) })
	}

	if err := n.admit(ctx); err != nil {
		return err
	}
	defer n.initiations.Done()
	out, err := prepare(s.callersTx)
	if err != nil {
		return err
	}
	if s.callersTx == nil {
		return n.publish(ctx, out.Message)
	}
	// Only the caller knows when its transaction commits, so the sweeper sends it.
	defer n.relay.Nudge()
	if out.due.IsZero() {
		out.due = n.clock.Now()
	}
	return n.store.Enqueue(ctx, s.callersTx, []driver.OutboxRow{n.outboxRow(out, out.due)})
}

func (n *Node) publish(ctx context.Context, m driver.Message) error {
	ctx, cancel := joinContexts(ctx, n.serving)
	defer cancel()
	err := n.relay.Send(ctx, m)
	if err != nil && n.serving.Err() != nil {
		return fmt.Errorf("%w: it stopped before the broker confirmed the message", ErrNotRunning)
	}
	return err
}
