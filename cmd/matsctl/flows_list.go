package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/printable"
)

var flowsListCommand = command{
	name: "flows list", args: "[ENDPOINT]", maxArgs: 1,
	summary: "list what waits in the services' databases: parked flows, timers and retries",
	help: `
Asks the running services for their parked flows, the oldest first, and then for their
timers and retries, the soonest first. A service that does not answer is named, and
the exit code is then 1.

  matsctl flows list Billing.subscribe
  matsctl flows list -key 42
`,
	setup: func(flags *flag.FlagSet) action {
		var query admin.FlowQuery
		wait := waitFlag(flags)
		flags.StringVar(&query.Key, "key", "", "list only what has or awaits this `key`")
		flags.StringVar(&query.TraceID, "trace-id", "", "list only what has this trace `id`")
		flags.StringVar(&query.After, "after", "", "go on from this `place`, which the page before names")
		flags.IntVar(&query.Limit, "limit", admin.DefaultFlowLimit, fmt.Sprint("the `number` of entries on a page, up to ", admin.MaxFlowLimit))
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: *wait})
			if err != nil {
				return err
			}
			if len(args) > 0 {
				query.Endpoint = endpointOf(args[0])
			}
			page, err := client.Flows(ctx, query)
			if err != nil {
				return err
			}
			return cmp.Or(s.show(page, func() { s.printFlows(page, query) }), incomplete(page.Gaps))
		}
	},
}

var flowsShowCommand = command{
	name: "flows show", args: "ENDPOINT KEY", minArgs: 2, maxArgs: 2,
	summary: "say what the flow that has or awaits a key is doing",
	help: `
Shows the live flow of a key and the requests that wait behind it, or the flow that
awaits the key. The exit code is 1 if there is none.

  matsctl flows show Billing.subscribe 42
`,
	setup: func(flags *flag.FlagSet) action {
		wait := waitFlag(flags)
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: *wait})
			if err != nil {
				return err
			}
			page, err := findByKey(ctx, client, args[0], args[1], func(admin.WaitingFlow) bool { return true })
			if err != nil {
				return err
			} else if len(page.Flows) == 0 {
				return cmp.Or(notFoundYet(page.Gaps), nof("nothing of %s has or awaits the key %q", endpointOf(args[0]), args[1]))
			}
			return cmp.Or(s.show(page, func() { s.printKey(page) }), incomplete(page.Gaps))
		}
	},
}

func waitFlag(flags *flag.FlagSet) *time.Duration {
	return flags.Duration("wait", time.Second, "how long to listen for the replicas that are running")
}

// findByKey returns the first page of a key that has a wanted entry, with only those. The live
// flow may come after any number of requests that wait, and is looked for until they end.
func findByKey(ctx context.Context, client *admin.Client, target, key string, wanted func(admin.WaitingFlow) bool) (admin.FlowPage, error) {
	if key == "" {
		return admin.FlowPage{}, errors.New("the key is empty")
	}
	query := admin.FlowQuery{Endpoint: endpointOf(target), Key: key, Limit: admin.MaxFlowLimit}
	var found admin.FlowPage
	for {
		page, err := client.Flows(ctx, query)
		page.Flows = slices.DeleteFunc(page.Flows, func(f admin.WaitingFlow) bool {
			return !wanted(f) || query.After != "" && f.Activity == admin.Queued
		})
		page.Flows = append(found.Flows, page.Flows...)
		if found = page; err != nil || page.Next == "" || len(page.Gaps) > 0 || slices.ContainsFunc(page.Flows, isActionable) {
			return found, err
		}
		query.After = page.Next
	}
}

func isActionable(f admin.WaitingFlow) bool { return f.CanCancel || f.CanResume }

// incomplete returns the error for a list with gaps.
func incomplete(gaps []admin.Gap) error {
	if len(gaps) == 0 {
		return nil
	}
	all := []error{nof("this may not be all")}
	for _, gap := range gaps {
		if gap.Service != "" {
			gap.Text = gap.Service + ": " + gap.Text
		}
		all = append(all, errors.New(line(gap.Text)))
	}
	return errors.Join(all...)
}

// notFoundYet returns the error for a key that only the services in the gaps can have.
func notFoundYet(gaps []admin.Gap) error {
	if len(gaps) == 0 {
		return nil
	}
	return fmt.Errorf("the services that answered have no such flow, but %w", incomplete(gaps))
}

func (s *session) printFlows(page admin.FlowPage, query admin.FlowQuery) {
	switch {
	case len(page.Flows) > 0:
		t := s.table("STAGE", "ACTIVITY", "KEY", "AWAITS", "SINCE", "UNTIL", "TRACE", "ACTIONS")
		for _, f := range page.Flows {
			t.row(f.Stage, activity(f), brief(keyCell(f.Key), 40), brief(keyCell(f.AwaitKey), 40), f.Since, until(f.Due), brief(f.TraceID, 60), actions(f))
		}
		t.Flush()
	case len(page.Gaps) > 0:
		s.printf("The services that answered have nothing to list.\n")
	case page.Next != "":
	case query.After != "":
		s.printf("The list has ended.\n")
	case query.Key+query.TraceID != "":
		s.printf("Nothing that waits matches. A key or a trace id must be exact, in upper and lower case too.\n")
	default:
		s.printf("Nothing waits.\n")
	}
	if page.Next != "" {
		s.printf("\nThere is more: add -after %s\n", page.Next)
	}
}

func (s *session) printKey(page admin.FlowPage) {
	others := admin.FlowPage{}
	for _, f := range page.Flows {
		if !isActionable(f) {
			others.Flows = append(others.Flows, f)
			continue
		}
		t := s.table()
		t.row("Stage", f.Stage)
		t.row("Activity", f.Activity)
		t.row("Key", keyCell(f.Key))
		t.row("Awaits", keyCell(f.AwaitKey))
		t.row("Since", f.Since)
		t.row("Until", until(f.Due))
		t.row("Trace", f.TraceID)
		if f.CanCancel {
			t.row("Behind it", plural(f.Queued, "request"))
		}
		t.row("Actions", actions(f))
		t.Flush()
		s.printf("\n")
	}
	if len(others.Flows) > 0 {
		more := len(others.Flows) > screenful
		others.Flows = others.Flows[:min(len(others.Flows), screenful)]
		if s.printFlows(others, admin.FlowQuery{}); more {
			s.printf("and more, which \"flows list -key\" lists\n")
		}
	}
}

func activity(f admin.WaitingFlow) string {
	if f.Queued > 0 {
		return fmt.Sprintf("%s (%d behind)", f.Activity, f.Queued)
	}
	return string(f.Activity)
}

func actions(f admin.WaitingFlow) string {
	switch {
	case f.CanCancel && f.CanResume:
		return "cancel, resume"
	case f.CanCancel:
		return "cancel"
	case f.CanResume:
		return "resume"
	case f.CanUnblock:
		return "unblock"
	}
	return "-"
}

func until(due time.Time) string {
	if due.IsZero() {
		return "-"
	}
	return clock(due)
}

func keyCell(key string) string { return cmp.Or(printable.Key(key), "-") }
