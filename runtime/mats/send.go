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

// A SendOption adjusts the start of a flow.
type SendOption func(*sending) error

type sending struct {
	flow.Initiation
	callersTx *sqlx.Tx
}

// TraceID sets the id that ties the flow's log lines together, such as
// "web.order[42]", in up to 1,024 bytes. The default is unique. A flow started
// by a stage inherits that stage's trace id, and this one is added after a "|".
func TraceID(id string) SendOption {
	return func(s *sending) error {
		s.TraceID = id
		return nil
	}
}

// IdempotencyKey makes all sends to an endpoint with the same key start one
// flow, for as long as its inbox remembers the first: 7 days. Call does not take
// it, since a repeat would get no reply.
func IdempotencyKey(key string) SendOption {
	return func(s *sending) error {
		if key == "" {
			return errors.New("the idempotency key is empty")
		}
		s.IdempotencyKey = key
		return nil
	}
}

// InTx makes a send part of a transaction that the caller owns, on the database
// of the node's store. The flow starts if that commits, within about a second
// and usually far sooner.
func InTx(tx *sqlx.Tx) SendOption {
	return func(s *sending) error {
		if tx == nil {
			return errors.New("the transaction given to InTx is nil")
		}
		s.callersTx = tx
		return nil
	}
}

func (n *Node) newSending(to string, data []byte, options []SendOption) (*sending, error) {
	s := &sending{Initiation: flow.Initiation{FlowID: uuid.Must(uuid.NewV7()), App: n.app, To: to, Data: data}}
	for _, option := range options {
		if err := option(s); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (n *Node) firstMessage(s *sending) (driver.Message, error) {
	first, err := flow.Start(s.Initiation, n.now().UnixMilli())
	if err != nil {
		return driver.Message{}, err
	}
	return encode(first)
}

// send starts a flow, in whichever transaction it belongs to.
func (n *Node) send(ctx context.Context, s *sending) error {
	unit, err := n.unitOfWork(ctx)
	if err != nil {
		return err
	}
	if unit != nil {
		if s.callersTx != nil {
			return errors.New("InTx names one transaction, and the context belongs to another")
		}
		s.Parent = unit.cause
	}
	m, err := n.firstMessage(s)
	if err != nil {
		return err
	}
	if unit != nil {
		return unit.add(m)
	}
	if err := n.admit(ctx); err != nil {
		return err
	}
	defer n.initiations.Done()
	if s.callersTx != nil {
		return n.enqueue(ctx, s.callersTx, m)
	}
	return n.publish(ctx, m)
}

// enqueue leaves a message to the sweeper, since only the caller knows when its
// transaction commits.
func (n *Node) enqueue(ctx context.Context, tx *sqlx.Tx, m driver.Message) error {
	if n.store == nil {
		return errors.New("InTx needs a database: set Config.Store")
	}
	defer n.relay.Nudge()
	return n.store.Enqueue(ctx, tx, n.relay.Rows([]driver.Message{m}, n.now()))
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
