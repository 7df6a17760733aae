package admin

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

// answerTime is for nodes that are known to be there. They take up to 30 seconds
// over a command.
const answerTime = 35 * time.Second

// An Audience says which replicas to address. The zero value is all of them.
//
// Nobody knows how many are running, so a call listens for [Config.Patience].
type Audience struct {
	// Node, if set, is the name of an app or of one replica.
	Node string
	// Expect, if positive, is how many should answer. The call returns as soon as
	// they have, and waits for them for 35 seconds or until ctx's deadline.
	Expect int
	// By says who is asking, for the logs.
	By string
}

// Replicas returns the running nodes that host a stage, sorted by app and replica.
func (c *Client) Replicas(ctx context.Context, to Audience) ([]mats.Description, error) {
	return c.describe(ctx, control.Command{Node: to.Node}, to.Expect, c.timeFor(to))
}

// describe asks the replicas that the command addresses, and returns once count of them
// have answered or the time is up.
func (c *Client) describe(ctx context.Context, command control.Command, count int, limit time.Duration) ([]mats.Description, error) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	command.Action = control.Describe
	p, err := c.startPoll(ctx, command)
	if err != nil {
		return nil, err
	}
	p.awaitCount(ctx, count, limit)
	all := []mats.Description{}
	for _, a := range p.answers() {
		all = append(all, descriptionOf(a))
	}
	return all, cancellation(ctx)
}

func descriptionOf(a control.Answer) mats.Description {
	d := mats.Description{App: a.App, Replica: a.Replica, Trouble: a.Error}
	if err := json.Unmarshal(a.Description, &d); err != nil && a.Error == "" {
		d.Trouble = "its description cannot be read: " + err.Error()
	}
	return d
}

func (c *Client) timeFor(to Audience) time.Duration {
	if to.Expect > 0 {
		return answerTime
	}
	return c.patience
}

// cancellation leaves out a deadline, which only ends the listening.
func cancellation(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return nil
}

// A Report says what the replicas that host a target made of a command. It is empty
// if none of them is running.
type Report struct {
	Obeyed []Answer `json:"obeyed"`
	// Failed are those that refused, or answered a roll call and then not the command.
	Failed []Answer `json:"failed"`
	// Absent counts those of [Audience.Expect] that were not heard from at all.
	Absent int `json:"absent,omitempty"`
}

// OK reports whether some replica obeyed, and none is known not to have.
func (r Report) OK() bool { return len(r.Obeyed) > 0 && len(r.Failed) == 0 && r.Absent == 0 }

// An Answer is one replica's part of a report.
type Answer struct {
	App     string `json:"app"`
	Replica string `json:"replica"`
	// Stages are those that the target stands for.
	Stages []string `json:"stages"`
	Error  string   `json:"error,omitempty"`
}

// Pause has replicas take no more messages for a target, until it is resumed. It holds
// for later replicas too, unless it is for one replica or the service has no database.
// "Order.place" is all the stages of that endpoint, "Order.place:Reserve"
// one of them, and "Order.place:Start" the first.
func (c *Client) Pause(ctx context.Context, target string, to Audience) (Report, error) {
	return c.command(ctx, control.Command{Action: control.Pause, Target: target}, to)
}

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context, target string, to Audience) (Report, error) {
	return c.command(ctx, control.Command{Action: control.Resume, Target: target}, to)
}

// SetConcurrency sets the number of workers for each stage of a target, on each
// replica, until that restarts. Targets are as for [Client.Pause].
func (c *Client) SetConcurrency(ctx context.Context, target string, workers int, to Audience) (Report, error) {
	if workers < 1 {
		return Report{}, invalid("the concurrency must be at least 1; to stop a stage, pause it")
	}
	return c.command(ctx, control.Command{Action: control.SetConcurrency, Target: target, Concurrency: workers}, to)
}

func (c *Client) command(ctx context.Context, command control.Command, to Audience) (Report, error) {
	if !validStage(command.Target) {
		return Report{}, invalid("the target %q must have the form Service.name or Service.name:Stage", printable.Cut(command.Target, 2*flow.MaxEndpointID))
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	// Nodes take commands in order, so the roll call shows who is still at work on this one.
	roll, err := c.startPoll(ctx, control.Command{Action: control.Describe, Node: to.Node, Target: command.Target})
	if err != nil {
		return Report{}, err
	}
	command.Node, command.By = to.Node, bounded(to.By)
	attrs := []any{"action", string(command.Action), "target", command.Target, "node", bounded(to.Node), "by", command.By}
	if command.Concurrency > 0 {
		attrs = append(attrs, "concurrency", command.Concurrency)
	}
	c.logger.Info("sending a command", attrs...)
	p, err := c.startPoll(ctx, command)
	if err != nil {
		c.logger.Warn("command may not have been sent", append(attrs, "error", err)...)
		return Report{}, err
	}

	began := time.Now()
	p.awaitCount(ctx, to.Expect, c.timeFor(to))
	p.await(ctx, answerTime-time.Since(began), func() bool { return len(p.unanswered(roll)) == 0 })
	report := newReport(p, roll, to.Expect)
	c.logger.Info("command sent", append(attrs, "obeyed", len(report.Obeyed), "failed", len(report.Failed))...)
	return report, cancellation(ctx)
}

func newReport(p, roll *poll, expected int) Report {
	report := Report{Obeyed: []Answer{}, Failed: []Answer{}}
	for _, a := range p.answers() {
		if answer := (Answer{a.App, a.Replica, a.Stages, a.Error}); a.Error == "" {
			report.Obeyed = append(report.Obeyed, answer)
		} else {
			report.Failed = append(report.Failed, answer)
		}
	}
	for _, a := range p.unanswered(roll) {
		report.Failed = append(report.Failed, Answer{a.App, a.Replica, a.Stages, "no answer in time; it may yet obey"})
	}
	report.Absent = max(0, expected-len(report.Obeyed)-len(report.Failed))
	return report
}
