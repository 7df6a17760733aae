package mats

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/schedule"
)

// Schedule runs tick as a stage with the given id ("Service.name") at each time
// that a cron expression names. Its SQL and its sends take effect once per tick,
// however many replicas there are.
//
// The expression has five fields, or six with the seconds first, or is one such
// as "@daily". The zone is a name such as "Europe/Oslo" or "UTC".
//
// When the clocks change, a time of day that comes twice ticks once, and one that
// is skipped ticks at the end of the gap. Of the ticks that fall in an outage, or
// while no replica runs, the first is run late and the rest are skipped.
func Schedule(node *Node, id, expression, zone string, tick func(ctx context.Context, s *Stage, due time.Time) error, options ...HostOption) {
	times, err := schedule.Parse(expression, zone)
	if err != nil {
		node.mu.Lock()
		defer node.mu.Unlock()
		node.noteMistake(fmt.Errorf("schedule %s: %w", id, err))
		return
	}
	stage := terminatorHandler(func(ctx context.Context, s *Stage, due time.Time) error {
		if s.in.DueAt != 0 && !times.Includes(due) {
			wanted, err := schedule.Wanted(ctx, node.conn, node.app, id, due)
			if err != nil {
				return fmt.Errorf("ask the replicas about a tick: %w", err)
			}
			if !wanted {
				node.logger.Info("tick skipped: the schedule has changed since it was set", "stage", id, "due", due)
				return nil
			}
		}
		return tick(ctx, s, due.In(times.Zone()))
	})
	stage.needsRecord = true
	stage.schedule = &hostedSchedule{node: node, id: id, expression: expression, times: times}
	stage.schedule.running, stage.schedule.stop = context.WithCancel(context.Background())
	node.host(id, tick, options, stage)
}

// A hostedSchedule connects a schedule to its node.
type hostedSchedule struct {
	node           *Node
	id, expression string
	times          schedule.Times
	running        context.Context
	stop           context.CancelFunc
}

func (h *hostedSchedule) start(ctx context.Context) error {
	n := h.node
	config := schedule.Config{
		ID: h.id, Fabric: n.prefix, Times: h.times, Send: h.send, HasRun: h.hasRun,
		Settings: n.store, Database: n.database, Timeout: relay.StoreTimeout, Clock: n.clock, Logger: n.logger,
	}
	return n.retryStore(ctx, func(ctx context.Context) error { return schedule.Start(ctx, h.running, &n.workers, config) })
}

// message is the same for a tick whichever replica makes it, and whatever its expression.
func (h *hostedSchedule) message(tick time.Time) (flow.Outgoing, error) {
	tick = tick.UTC()
	s, err := newSending(h.node, h.id, tick, []SendOption{IdempotencyKey(tick.Format(time.RFC3339))})
	if err != nil {
		return flow.Outgoing{}, err
	}
	return flow.Start(s.Initiation, h.node.now())
}

func (h *hostedSchedule) send(ctx context.Context, tick time.Time) error {
	n := h.node
	return n.watchInitiation(ctx, Initiation{Kind: BySend, To: h.id}, func(ctx context.Context, w *watch) error {
		outgoing, err := h.message(tick)
		if err != nil {
			return err
		}
		out, err := n.encode(ctx, outgoing)
		if err == nil {
			err = relay.Publish(ctx, n.conn, out.Message)
		}
		if err == nil {
			w.sent(out)
		}
		return err
	})
}

func (h *hostedSchedule) hasRun(ctx context.Context, tick time.Time) (bool, error) {
	outgoing, err := h.message(tick)
	if err != nil {
		return false, err
	}
	ctx, cancel := driver.WithTimeLimit(ctx, relay.StoreTimeout)
	defer cancel()
	return h.node.store.Seen(ctx, driver.InboxKey{Stage: h.node.prefix + h.id, MessageID: outgoing.Envelope.ID})
}
