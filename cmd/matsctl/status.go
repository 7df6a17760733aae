package main

import (
	"cmp"
	"context"
	"flag"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

var statusCommand = command{
	name:    "status",
	summary: "say what needs attention, as the monitor's overview does",
	help: `
Asks the broker and the replicas, and lists what needs attention: stages that are hung,
failing or not running, retries, dead letters, blocked keys, and whatever could not be
found out. The exit code is 0 only if there is nothing. A service that is restarting
is listed too.
`,
	setup: func(flags *flag.FlagSet) action {
		wait := flags.Duration("wait", time.Second, "how long to listen for the replicas' answers")
		return func(ctx context.Context, s *session, _ []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: *wait})
			if err != nil {
				return err
			}
			overview, err := listSystem(ctx, client)
			if err != nil {
				return err
			}
			alerts := findAlerts(ctx, client, admin.Survey{Overview: overview, KeyAlerts: client.KeyAlerts(ctx, overview)}, *wait)
			if len(alerts) == 0 {
				return s.show([]admin.Alert{}, func() { s.printf("Nothing needs attention.\n") })
			}
			return cmp.Or(s.show(alerts, func() { s.printAlerts(alerts) }), nof("%s", plural(len(alerts), "alert")))
		}
	},
}

// findAlerts makes do without the replicas for a user who may only list, and says so.
// wait is the client's patience.
func findAlerts(ctx context.Context, client *admin.Client, survey admin.Survey, wait time.Duration) []admin.Alert {
	ctx, cancel := context.WithTimeout(ctx, wait+10*time.Second)
	defer cancel()
	if replicas, err := client.Replicas(ctx, admin.Audience{}); err == nil {
		survey.Replicas, survey.ReplicasAt = replicas, time.Now()
	}
	return survey.Alerts(survey.At) // the figures are as fresh as can be had, however long the wait
}

func (s *session) printAlerts(alerts []admin.Alert) {
	var unhosted []string
	t := s.table("NEEDS ATTENTION", "WHERE", "WHAT")
	for _, a := range alerts {
		t.row(a.Kind, cmp.Or(a.Subject, "-"), brief(a.Text, 300))
		if a.Unhosted && !slices.Contains(unhosted, a.Endpoint) {
			unhosted = append(unhosted, a.Endpoint)
		}
	}
	t.Flush()
	if len(unhosted) > 0 {
		s.printf("\nStart the service of what is not hosted or, if it was removed for good:\n")
	}
	for _, endpoint := range unhosted {
		s.printf("  matsctl queues retire %s\n", endpoint)
	}
}
