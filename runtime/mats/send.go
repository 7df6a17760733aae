package mats

import (
	"context"
	"errors"
	"fmt"
	"time"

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
	resumes          bool
	// await waits for the reply of a Call.
	await func(context.Context) error
}

func (s *sending) initiation() Initiation {
	kind := BySend
	switch {
	case s.await != nil:
		kind = ByCall
	case s.resumes:
		kind = ByResume
	case s.Event:
		kind = ByPublish
	case s.ReplyTo != nil:
		kind = ByRequest
	}
	return Initiation{Kind: kind, To: s.To}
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
func (n *Node) initiate(ctx context.Context, s *sending, needsTx bool, compose composer) error {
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
	if unit != nil {
		s.Parent = unit.cause
		return unit.send(func(tx driver.Querier) (outbound, error) { return n.prepare(ctx, s, tx, compose) })
	}
	return n.watchInitiation(ctx, s.initiation(), func(ctx context.Context, w *watch) (err error) {
		if needsTx && s.callersTx == nil {
			err = n.transact(ctx, w, func(ctx context.Context, _ Tx) error { return n.initiate(ctx, s, true, compose) })
		} else {
			err = n.sendAlone(ctx, w, s, compose)
		}
		if err != nil || s.await == nil {
			return err
		}
		return s.await(ctx)
	})
}

// A composer makes the message of a send, using its transaction if need be.
type composer func(driver.Querier) (flow.Outgoing, error)

func (n *Node) prepare(ctx context.Context, s *sending, tx driver.Querier, compose composer) (outbound, error) {
	outgoing, err := compose(tx)
	if err != nil {
		return outbound{}, err
	}
	// Only the caller knows when its own transaction commits, and a resume has to
	// stand or fall with its SQL, even at a savepoint. The sweeper sends those.
	store := s.callersTx != nil || s.resumes
	if store && outgoing.Due == 0 {
		outgoing.Due = n.now()
	}
	out, err := n.encode(ctx, outgoing)
	if out.stored = store; !store || err != nil {
		return out, err
	}
	if err := n.keeper.Record(ctx, tx, out.blobs); err != nil {
		n.discard(out)
		return out, err
	}
	return out, n.store.Enqueue(ctx, tx, []driver.OutboxRow{n.outboxRow(out, out.due)})
}

// sendAlone sends outside the node's own transactions.
func (n *Node) sendAlone(ctx context.Context, w *watch, s *sending, compose composer) error {
	if err := n.admit(ctx); err != nil {
		return err
	}
	defer n.initiations.Done()
	if s.callersTx != nil {
		if err := n.store.CheckTx(ctx, s.callersTx); err != nil {
			return fmt.Errorf("InTx: %w", err)
		}
	}
	out, err := n.prepare(ctx, s, s.callersTx, compose)
	if err != nil {
		return err
	}
	began := time.Now()
	if out.stored {
		n.relay.Nudge()
	} else if err := n.publish(ctx, out); err != nil {
		return err
	}
	if w.sent(out); w != nil {
		w.Publish = time.Since(began)
	}
	return nil
}
