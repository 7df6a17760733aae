package mats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// Schedule runs tick as a stage with the given id ("Service.name"), once for
// each time that a cron expression names, however many replicas there are. Sends
// that it makes are part of its transaction, as in any stage.
//
// The expression has five fields, or six with the seconds first, or is one such
// as "@daily". The zone is a name such as "Europe/Oslo" or "UTC".
//
// Of the ticks that fall while no replica runs, the first is run late and the
// rest are skipped.
func Schedule(node *Node, id, expression, zone string, tick func(ctx context.Context, s *Stage, due time.Time) error, options ...HostOption) {
	times, err := parseSchedule(expression, zone)
	if err != nil {
		node.mu.Lock()
		defer node.mu.Unlock()
		node.noteMistake(fmt.Errorf("schedule %s: %w", id, err))
		return
	}
	stage := terminatorHandler(func(ctx context.Context, s *Stage, due time.Time) error {
		if !times.Next(due.Add(-time.Second)).Equal(due) {
			return nil // set by a version that had another expression
		}
		return tick(ctx, s, due.In(times.Location))
	})
	stage.needsRecord = true
	stage.schedule = &schedule{node: node, times: times, ticks: NewTerminator[time.Time](node, id)}
	node.host(id, tick, options, stage)
}

func parseSchedule(expression, zone string) (*cron.SpecSchedule, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "" || zone == "Local" { // replicas could disagree on those two
		return nil, fmt.Errorf(`the time zone %q is not known; name one such as "Europe/Oslo" or "UTC", and import time/tzdata if the system has no zones`, zone)
	}
	if expression = strings.TrimSpace(expression); strings.Contains(expression, "TZ=") {
		return nil, errors.New("give the time zone as its own argument, not in the expression")
	}
	fields := cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor
	parsed, err := cron.NewParser(fields).Parse(expression)
	if err != nil {
		return nil, fmt.Errorf("the cron expression %q: %w", expression, err)
	}
	times, fixed := parsed.(*cron.SpecSchedule)
	if !fixed {
		return nil, fmt.Errorf(`%q counts from each replica's own start; name the times, as in "*/5 * * * *"`, expression)
	}
	if times.Location = location; times.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("the cron expression %q names no time in the next five years", expression)
	}
	return times, nil
}

// A schedule keeps a timer set for its next tick. Every replica sets one, and
// the inbox lets one of them through.
type schedule struct {
	node  *Node
	times cron.Schedule
	ticks Terminator[time.Time]

	mu     sync.Mutex
	cancel func()
}

func (s *schedule) setNext(ctx context.Context, after time.Time) error {
	n := s.node
	due := s.times.Next(after).UTC()
	if due.IsZero() {
		return nil
	}
	err := outage.Retry(ctx, func() error {
		return s.ticks.Send(ctx, due, After(due.Sub(n.clock.Now())), IdempotencyKey(due.Format(time.RFC3339)))
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && n.intake.Err() == nil {
		s.cancel = n.clock.At(due, func() {
			// After a stall, one tick is run late and the others are skipped.
			latest := n.clock.Now().Add(-time.Second)
			if latest.Before(due) {
				latest = due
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

// realClock is the default of Config.Clock.
type realClock struct{}

func (realClock) Now() time.Time { return time.Now() }

func (realClock) At(t time.Time, f func()) (cancel func()) {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}
