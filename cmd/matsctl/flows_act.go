package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/matsgen/matsgen/runtime/admin"
)

var flowsCancelCommand = command{
	name: "flows cancel", args: "ENDPOINT KEY", minArgs: 2, maxArgs: 2,
	summary: "cancel the live flow of a key, after asking",
	help: `
Cancels the live flow of a keyed endpoint, as its generated Cancel function does. Its
undos run, its caller gets the failure "cancelled", and the key's next request starts.

It asks first, and does nothing if the flow has moved on by the time you answer.
With -yes it cancels whichever flow is live.

  matsctl flows cancel Billing.subscribe 42
`,
	setup: func(flags *flag.FlagSet) action {
		wait, yes := waitFlag(flags), flags.Bool("yes", false, "do not ask")
		return func(ctx context.Context, s *session, args []string) error {
			if !*yes && !s.attended {
				return errors.New("cancelling asks first, and there is no terminal to ask on; -yes cancels without asking")
			}
			client, err := s.connect(ctx, admin.Config{Patience: *wait, Logger: s.logger()})
			if err != nil {
				return err
			}
			ref := admin.FlowRef{Stage: endpointOf(args[0]), Key: args[1]}
			if !*yes {
				if ref.ID, err = s.askToCancel(ctx, client, ref); err != nil {
					return err
				}
			}
			if err := client.CancelFlow(ctx, ref, operator()); err != nil {
				return err
			}
			return s.show(map[string]string{"endpoint": ref.Stage, "key": ref.Key}, func() { s.printf("The flow is cancelled.\n") })
		}
	},
}

// askToCancel returns the id of the entry that the operator has agreed to.
func (s *session) askToCancel(ctx context.Context, client *admin.Client, ref admin.FlowRef) (string, error) {
	page, err := findByKey(ctx, client, ref.Stage, ref.Key, func(f admin.WaitingFlow) bool { return f.CanCancel && f.Key == ref.Key })
	if err != nil {
		return "", err
	} else if len(page.Flows) == 0 {
		return "", cmp.Or(notFoundYet(page.Gaps), nof("%s has no live flow for the key %q; only a keyed flow can be cancelled, and by its own key, not by one that it awaits", ref.Stage, ref.Key))
	}
	f := page.Flows[0]
	fmt.Fprintf(s.stderr, "%s has been %s at %s since %s, with %s behind it.\n", line(f.TraceID), line(string(f.Activity)), line(f.Stage), clock(f.Since), plural(f.Queued, "request"))
	return f.ID, s.confirm(ctx, "Cancel this flow, and run its undos?", "cancelled")
}

var flowsResumeCommand = command{
	name: "flows resume", args: "STAGE KEY JSON", minArgs: 3, maxArgs: 3,
	summary: "continue a flow that awaits a key, with JSON as its input",
	help: `
Continues the flow that awaits KEY at STAGE, as its generated Resume function does.
With "-" for JSON, it reads the input from standard input. An input that does not fit
the stage's type, or has a field that the type lacks, is refused, and the flow goes on
waiting. The exit code is 1 if no flow awaits the key.

  matsctl flows resume Billing.subscribe:Paid inv-7 '{"amount": 900}'
`,
	setup: func(*flag.FlagSet) action {
		return func(ctx context.Context, s *session, args []string) (err error) {
			ref, input := admin.FlowRef{Stage: args[0], Key: args[1]}, []byte(args[2])
			if args[2] == "-" {
				if input, err = io.ReadAll(s.stdin); err != nil {
					return err
				}
			}
			client, err := s.connect(ctx, admin.Config{Logger: s.logger()})
			if err != nil {
				return err
			}
			if err := client.ResumeFlow(ctx, ref, input, operator()); err != nil {
				return err
			}
			return s.show(map[string]string{"stage": ref.Stage, "key": ref.Key}, func() { s.printf("The flow is resumed.\n") })
		}
	},
}

var flowsUnblockCommand = command{
	name: "flows unblock", args: "ENDPOINT KEY", minArgs: 2, maxArgs: 2,
	summary: "let a key's requests go on without an earlier one that is lost, after asking",
	help: `
A request that is listed as "early" awaits one that was sent before it. If that is lost,
as when its queue was purged, this gives up on it, and the requests that have waited run
in their order. Should it come after all, it runs after them. If several were lost, run
this again for as long as "flows show" lists an early request.

  matsctl flows unblock Billing.changePlan 42
`,
	setup: func(flags *flag.FlagSet) action {
		wait, yes := waitFlag(flags), flags.Bool("yes", false, "do not ask")
		return func(ctx context.Context, s *session, args []string) error {
			if !*yes && !s.attended {
				return errors.New("unblocking asks first, and there is no terminal to ask on; -yes unblocks without asking")
			}
			client, err := s.connect(ctx, admin.Config{Patience: *wait, Logger: s.logger()})
			if err != nil {
				return err
			}
			endpoint, key := endpointOf(args[0]), args[1]
			page, err := findByKey(ctx, client, endpoint, key, func(f admin.WaitingFlow) bool { return f.CanUnblock && f.Key == key })
			if err != nil {
				return err
			} else if len(page.Flows) == 0 {
				return cmp.Or(notFoundYet(page.Gaps), nof("no request of %s with the key %q waits for an earlier one that has not come", endpoint, key))
			}
			f := page.Flows[0]
			if !*yes {
				fmt.Fprintf(s.stderr, "%s is %s, and waits for %s.\n", line(f.TraceID), line(string(f.Activity)), line(cmp.Or(f.AwaitKey, "a flow that is gone")))
				if err := s.confirm(ctx, "Give up on that, and let the requests go on?", "unblocked"); err != nil {
					return err
				}
			}
			if err := client.UnblockKey(ctx, admin.FlowRef{Stage: endpoint, ID: f.ID, Key: key}, operator()); err != nil {
				return err
			}
			return s.show(map[string]string{"endpoint": endpoint, "key": key}, func() { s.printf("The key is unblocked.\n") })
		}
	},
}
