package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/matsgen/matsgen/runtime/admin"
)

var schedulesListCommand = command{
	name:    "schedules list",
	summary: "list the schedules of the running services, with their next ticks",
	help: `
Lists the schedules that the running replicas host. One whose replicas disagree on its
expression is listed for each. A service that does not answer is named, and the exit
code is then 1.
`,
	setup: func(flags *flag.FlagSet) action {
		wait := waitFlag(flags)
		return func(ctx context.Context, s *session, _ []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: *wait})
			if err != nil {
				return err
			}
			list, err := client.Schedules(ctx)
			if err != nil {
				return err
			}
			return cmp.Or(s.show(list, func() { s.printSchedules(list.Schedules) }), incomplete(list.Gaps))
		}
	},
}

func (s *session) printSchedules(schedules []admin.Schedule) {
	if len(schedules) == 0 {
		s.printf("No replica that answered has a schedule.\n")
		return
	}
	t := s.table("SCHEDULE", "APP", "EXPRESSION", "ZONE", "NEXT", "REPLICAS")
	for _, each := range schedules {
		replicas := fmt.Sprint(each.Replicas)
		if each.Paused > 0 {
			replicas += fmt.Sprintf(" (%d paused)", each.Paused)
		}
		t.row(each.ID, each.App, each.Expression, each.Zone, each.Next, replicas)
	}
	t.Flush()
}

var schedulesRunCommand = command{
	name: "schedules run", args: "ID", minArgs: 1, maxArgs: 1,
	summary: "run a schedule now, after asking",
	help: `
Sends a schedule one extra tick, for the present time, and prints that run's trace id.
It asks first, and does not wait for the run. The regular ticks stay as they are.

  matsctl schedules run Billing.nightly
`,
	setup: func(flags *flag.FlagSet) action {
		yes := flags.Bool("yes", false, "do not ask")
		return func(ctx context.Context, s *session, args []string) error {
			if !*yes && !s.attended {
				return errors.New("running a schedule asks first, and there is no terminal to ask on; -yes runs it without asking")
			}
			client, err := s.connect(ctx, admin.Config{Logger: s.logger()})
			if err != nil {
				return err
			}
			if !*yes {
				if err := s.confirm(ctx, fmt.Sprintf("Run %s now, besides its regular ticks?", line(args[0])), "run"); err != nil {
					return err
				}
			}
			traceID, err := client.RunSchedule(ctx, args[0], operator())
			if err != nil {
				return err
			}
			return s.show(map[string]string{"traceId": traceID}, func() { s.printf("Sent a tick with the trace id %s.\n", traceID) })
		}
	},
}
