package mats

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// Schedule runs tick as a stage with the given id ("Service.name") at each time
// that a cron expression names. Its SQL and its sends take effect once per tick,
// however many replicas there are.
//
// The expression has five fields, or six with the seconds first, or is one such
// as "@daily". The zone is a name such as "Europe/Oslo" or "UTC".
//
// When the clocks change, a time of day that comes twice ticks once, and one that
// is skipped ticks at the end of the gap. Of the ticks that fall while no replica
// runs, the first is run late and the rest are skipped.
func Schedule(node *Node, id, expression, zone string, tick func(ctx context.Context, s *Stage, due time.Time) error, options ...HostOption) {
	times, err := parseCron(expression, zone)
	if err != nil {
		node.mu.Lock()
		defer node.mu.Unlock()
		node.noteMistake(fmt.Errorf("schedule %s: %w", id, err))
		return
	}
	stage := terminatorHandler(func(ctx context.Context, s *Stage, due time.Time) error {
		// A tick of another expression is stale, unless a rollout is bringing that in.
		if !times.next(due.Add(-time.Second)).Equal(due) && s.in.SentAt <= node.createdAt.UnixMilli() {
			node.logger.Info("tick skipped: the schedule has changed since it was set", "stage", id, "due", due)
			return nil
		}
		return tick(ctx, s, due.In(times.zone))
	})
	stage.needsRecord = true
	stage.schedule = &schedule{node: node, id: id, times: times, ticks: NewTerminator[time.Time](node, id)}
	node.host(id, tick, options, stage)
}

// A schedule keeps a timer set for its next tick. Every replica sets the same
// outbox row.
type schedule struct {
	node  *Node
	id    string
	times cronTimes
	ticks Terminator[time.Time]

	mu     sync.Mutex
	cancel func()
}

func (s *schedule) setNext(ctx context.Context, after time.Time) error {
	n := s.node
	due := s.times.next(after).UTC()
	if due.IsZero() {
		return nil
	}
	key := due.Format(time.RFC3339)
	sameRow := sendOption(func(send *sending) error {
		send.row = uuid.NewSHA1(uuid.Nil, []byte(n.prefix+" "+s.id+" "+key))
		return nil
	})
	err := outage.Retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, relay.StoreTimeout)
		defer cancel()
		return s.ticks.Send(ctx, due, After(max(1, due.Sub(n.clock.Now()))), IdempotencyKey(key), sameRow)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && n.intake.Err() == nil {
		s.cancel = n.clock.At(due, func() {
			// After a stall, one tick is run late and the others are skipped.
			latest := n.clock.Now().Add(-time.Second)
			if latest.Before(due) {
				latest = due
			} else if first := s.times.next(due); !first.IsZero() && !first.After(latest) {
				n.logger.Warn("ticks skipped: the process or its database has stalled", "stage", s.id, "from", first, "to", latest)
			}
			_ = s.setNext(n.intake, latest) // fails only when the node stops
		})
	}
	return err
}

func (s *schedule) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		s.cancel()
	}
}
