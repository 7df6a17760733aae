package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

const targetHelp = `
TARGET is an endpoint with all its stages (Order.place), one stage
(Order.place:Reserve), or only the first (Order.place:Start). The command goes to
every replica that is running now, or to those of -node. The exit code is 1 unless
all that host the target obeyed.

A pause lasts until it is resumed, for later replicas too, unless -node names one
replica or the service has no database. Such a pause, like a concurrency, holds
until the replica restarts.
`

var pauseCommand = command{
	name: "pause", args: "TARGET", minArgs: 1, maxArgs: 1,
	summary: "stop an endpoint or a stage from taking messages",
	help:    "Has replicas take no more messages for a target. They wait in its queues.\n" + targetHelp,
	setup: steering(func(ctx context.Context, c *admin.Client, args []string, to admin.Audience) (admin.Report, error) {
		return c.Pause(ctx, args[0], to)
	}),
}

var resumeCommand = command{
	name: "resume", args: "TARGET", minArgs: 1, maxArgs: 1,
	summary: "undo a pause",
	help:    "Has replicas take messages for a target again.\n" + targetHelp,
	setup: steering(func(ctx context.Context, c *admin.Client, args []string, to admin.Audience) (admin.Report, error) {
		return c.Resume(ctx, args[0], to)
	}),
}

var concurrencyCommand = command{
	name: "concurrency", args: "TARGET WORKERS", minArgs: 2, maxArgs: 2,
	summary: "set the number of workers of an endpoint or a stage",
	help:    "Sets how many messages each replica handles at once, for each stage of a target.\n" + targetHelp,
	setup: steering(func(ctx context.Context, c *admin.Client, args []string, to admin.Audience) (admin.Report, error) {
		workers, err := strconv.Atoi(args[1])
		if err != nil {
			return admin.Report{}, fmt.Errorf("WORKERS must be a whole number, not %q", args[1])
		}
		return c.SetConcurrency(ctx, args[0], workers, to)
	}),
}

func steering(steer func(context.Context, *admin.Client, []string, admin.Audience) (admin.Report, error)) func(*flag.FlagSet) action {
	return func(flags *flag.FlagSet) action {
		to, config := audienceFlags(flags)
		return func(ctx context.Context, s *session, args []string) error {
			config.Logger = s.logger()
			client, err := s.connect(ctx, *config)
			if err != nil {
				return err
			}
			report, err := steer(ctx, client, args, *to)
			if err != nil {
				return err
			}
			err = s.show(report, func() { s.printReport(report) })
			switch disobeyed := len(report.Failed) + report.Absent; {
			case report.OK():
				return err
			case len(report.Obeyed)+len(report.Failed) == 0:
				return nof("no replica that hosts %s answered; \"matsctl nodes -stages\" lists what is running", args[0])
			default:
				return nof("%d of %d replicas did not obey", disobeyed, disobeyed+len(report.Obeyed))
			}
		}
	}
}

func (s *session) printReport(report admin.Report) {
	if len(report.Obeyed)+len(report.Failed) == 0 {
		return
	}
	t := s.table("APP", "REPLICA", "STAGES", "RESULT")
	for _, a := range report.Obeyed {
		t.row(a.App, a.Replica, strings.Join(a.Stages, " "), "obeyed")
	}
	for _, a := range report.Failed {
		t.row(a.App, a.Replica, strings.Join(a.Stages, " "), a.Error)
	}
	t.Flush()
}
