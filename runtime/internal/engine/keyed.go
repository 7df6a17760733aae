package engine

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// A FlowStatus is a mats.Status.
type FlowStatus struct {
	Stage, TraceID string
	Activity       flow.Activity
	Since, Due     time.Time
	Queued         int
}

// FlowStatus returns that of the live flow for a key. It reads in the transaction of ctx, if
// there is one.
func (n *Node) FlowStatus(ctx context.Context, endpoint, key string) (status FlowStatus, err error) {
	unit, err := n.unitOf(ctx)
	if err != nil {
		return status, err
	}
	var q driver.Querier
	if unit != nil {
		q = unit.SQL()
	} else if _, err := n.beginSend(ctx); err != nil {
		return status, err
	} else {
		defer n.life.Senders.Done()
		if store, err := n.db.Store(); err == nil {
			q = store.DB()
		}
	}
	info, queued, err := n.connection.Load().keys.Status(ctx, q, endpoint, key)
	// Where the default level is SERIALIZABLE, even a lone query can meet a conflict.
	for i := 1; i < maxConflicts && unit == nil && errors.Is(err, driver.ErrConflict); i++ {
		info, queued, err = n.connection.Load().keys.Status(ctx, q, endpoint, key)
	}
	if err != nil {
		return status, err
	}
	return FlowStatus{info.Stage[len(n.config.Prefix):], info.TraceID, flow.Activity(info.Activity), info.Since, info.Due, queued}, nil
}

// Cancel fails the live flow for a key, at the endpoint that s is addressed to. Its caller is
// told that by has done so, or else the stage or the app that this is called from.
func (n *Node) Cancel(ctx context.Context, s *Send, key, by string) error {
	return n.cancelFlow(ctx, s, key, by, nil)
}

// cancelFlow returns ifUndoing for a flow that is running its undos already.
func (n *Node) cancelFlow(ctx context.Context, s *Send, key, by string, ifUndoing error) error {
	if s.ShapesFlow || s.After > 0 || len(s.Attachments)+len(s.Properties) > 0 {
		return errors.New("the only option here is InTx")
	}
	return n.initiate(ctx, s, func(ctx context.Context, tx driver.Querier) ([]flow.Outgoing, error) {
		if s.Parent != nil && s.Parent.Key == key && flow.EndpointOf(s.Parent.To) == s.To {
			return nil, errors.New("a flow cannot cancel itself; have it Fail")
		}
		if by == "" {
			by = s.Sender()
		}
		c := n.connection.Load()
		cancelled, err := c.keys.Cancel(ctx, tx, s.To, key, by)
		if cancelled.Undoing {
			return nil, ifUndoing
		} else if err == nil {
			err = txn.HalfDone(c.txns.Release(ctx, tx, cancelled.Dropped))
		}
		return cancelled.Sent, err
	})
}

// reportBusyRefusal tells of a request that was refused because its unique key is live.
func (n *Node) reportBusyRefusal(request *flow.Envelope) {
	if stack := request.Stack; len(stack) == 0 || stack[len(stack)-1].Topic { // It has no caller to tell.
		n.config.Logger.Warn("request dropped: its unique key has a live flow", append(logAttrs(request), "key", request.Key, "from", request.From)...)
	}
	n.counts.busyRefusals.Add(1)
}

// reportStillEarly tells of a key that is held up by a request which may be lost.
func (n *Node) reportStillEarly(request *flow.Envelope) {
	n.config.Logger.Warn("request waits for an earlier one with its key, which has not come",
		append(logAttrs(request), "key", request.Key, "earlierMessageId", request.Turn.After)...)
}
