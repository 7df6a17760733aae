package engine

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/schedule"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// A hostedSchedule says when a stage gets a tick.
type hostedSchedule struct {
	expression string
	times      schedule.Times
}

// HostSchedule is as mats.Schedule. implementation is as for [Host].
func HostSchedule[O HostOption](n *Node, id, expression, zone string, implementation any, options []O, tick func(*Stage, time.Time) error) {
	times, err := schedule.Parse(expression, zone)
	if err != nil {
		n.register("schedule "+id, implementation, func(*registry) error { return err })
		return
	}
	handler := OneStage(func(s *Stage, due time.Time) (flow.Decision, error) {
		return flow.End{}, tick(s, due.In(times.Zone()))
	})
	handler.NeedsInbox, handler.schedule = true, &hostedSchedule{expression, times}
	Host(n, id, implementation, options, handler)
}

func (h *hostedStage) startSchedule(ctx context.Context) error {
	n := h.node
	config := schedule.Config{
		ID: h.id, Prefix: n.config.Prefix, Times: h.handler.schedule.times, Send: h.sendTick, HasRun: h.hasTickRun,
		Settings: n.db.Settings(), Database: n.dbTracker, Clock: n.config.Clock, Logger: n.config.Logger,
	}
	return database.Retry(ctx, n.dbTracker, func(ctx context.Context) error {
		return schedule.Start(ctx, n.life.Until(lifecycle.Draining), &n.life.Workers, config)
	})
}

// tickMessage has the same id for a tick whichever replica makes it, and whatever its expression.
func (h *hostedStage) tickMessage(tick time.Time) (flow.Outgoing, error) {
	tick = tick.UTC()
	s, err := NewSend[time.Time, SendOption](h.node, BySend, h.id, tick, nil)
	if err != nil {
		return flow.Outgoing{}, err
	}
	s.IdempotencyKey = tick.Format(time.RFC3339)
	return flow.Start(s.Initiation, h.node.now())
}

func (h *hostedStage) sendTick(ctx context.Context, tick time.Time) error {
	return h.node.observeInitiation(ctx, Initiation{BySend, h.id}, func(ctx context.Context, done *Completion) error {
		outgoing, err := h.tickMessage(tick)
		if err != nil {
			return err
		}
		m, err := h.txns.Encode(ctx, nil, outgoing)
		if err == nil {
			err = relay.Publish(ctx, h.conn, m.Message)
		}
		if err == nil {
			done.Sent = []txn.Message{m}
		}
		return err
	})
}

func (h *hostedStage) hasTickRun(ctx context.Context, tick time.Time) (bool, error) {
	outgoing, err := h.tickMessage(tick)
	if err != nil {
		return false, err
	}
	return h.node.db.Seen(ctx, driver.InboxKey{Stage: h.node.config.Prefix + h.id, MessageID: outgoing.Envelope.ID})
}
