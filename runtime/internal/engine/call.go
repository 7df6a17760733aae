package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

const defaultCallTimeout = 150 * time.Second

// Call starts a flow, and returns its reply, or its failure as a *fault.Failure.
func (n *Node) Call(ctx context.Context, s *Send) (reply *flow.Envelope, err error) {
	switch {
	case txn.UnitOf(ctx) != nil || s.CallersTx != nil:
		return nil, errors.New("a Call inside a transaction could never finish, since its request is sent only on commit; " +
			"use a stage that calls, or Request")
	case s.IdempotencyKey != "":
		return nil, errors.New("a Call cannot take an idempotency key, since a repeat would get no reply; use Send or Request")
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultCallTimeout)
		defer cancel()
	}
	c, err := n.beginSend(ctx)
	if err != nil {
		return nil, err
	}
	defer n.life.Senders.Done()
	call, err := c.calls.Begin(ctx, s.Flow.ID)
	if err != nil {
		return nil, err
	}
	defer call.End()
	deadline, _ := ctx.Deadline()
	s.ReplyTo = flow.CallFrame(call.Queue, deadline.UnixMilli())

	err = n.observeInitiation(ctx, Initiation{ByCall, s.To}, func(ctx context.Context, done *Completion) (err error) {
		if err := n.sendOutside(ctx, s, n.firstMessage(s), done); err != nil {
			return err
		}
		if reply, err = call.Wait(ctx); err != nil && s.NonPersistent {
			return fmt.Errorf("no reply to the non-persistent flow %s, which may go on, or have expired or been lost: %w", s.Flow.ID, err)
		} else if err != nil {
			return fmt.Errorf("no reply to flow %s, which goes on, has finished or is dead-lettered: %w", s.Flow.ID, err)
		}
		if err = c.calls.TakeAttachments(ctx, reply, s.ReplyAttachments); err == nil && reply.Failure != nil {
			return new(fault.Failure(*reply.Failure))
		}
		return err
	})
	return reply, err
}
