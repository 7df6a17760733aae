package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/matsgen/matsgen/runtime/admin"
)

var queuesRetireCommand = command{
	name: "queues retire", args: "ID", minArgs: 1, maxArgs: 1,
	summary: "delete the queues of what no service hosts any more, after asking",
	help: `
Deletes the queues of a subscription, a schedule or an endpoint that has been removed
for good, with the messages in them. It asks first, and refuses while a replica hosts
it or a queue has a consumer. Dead and muted letters are kept.

A service that is only down looks the same as one that was removed, so make sure.

  matsctl queues retire Mail.onOrderPlaced
`,
	setup: func(flags *flag.FlagSet) action {
		yes := flags.Bool("yes", false, "do not ask")
		return func(ctx context.Context, s *session, args []string) error {
			if !*yes && !s.attended {
				return errors.New("retiring asks first, and there is no terminal to ask on; -yes retires without asking")
			}
			err := s.retire(ctx, args[0], !*yes)
			if errors.Is(err, admin.ErrInUse) {
				return no{err}
			}
			return err
		}
	},
}

func (s *session) retire(ctx context.Context, id string, ask bool) error {
	if endpoint := endpointOf(id); endpoint != id {
		return fmt.Errorf("%s is a stage, and only a whole endpoint, such as %s, can be retired", id, endpoint)
	}
	client, err := s.connect(ctx, admin.Config{Logger: s.logger()})
	if err != nil {
		return err
	}
	if ask {
		plan, err := client.PlanRetirement(ctx, id)
		if err != nil {
			return err
		}
		question := fmt.Sprintf("Delete %s of %s for good, with %s and any that arrive meanwhile?%s",
			plural(len(plan.Queues), "queue"), line(id), plural(plan.Messages, "message"), lettersKept(plan))
		if err := s.confirm(ctx, question, "deleted"); err != nil {
			return err
		}
	}
	done, err := client.Retire(ctx, id, operator())
	if err != nil && len(done.Queues)+done.Messages == 0 {
		return err
	}
	return cmp.Or(err, s.show(done, func() {
		s.printf("%s and %s deleted.%s\n", plural(len(done.Queues), "queue"), plural(done.Messages, "message"), lettersKept(done))
	}))
}

func lettersKept(r admin.Retirement) string {
	if r.Dead+r.Muted == 0 {
		return ""
	}
	return fmt.Sprintf(` Its %s and %s are kept; "dlq delete" removes them.`, plural(r.Dead, "dead letter"), plural(r.Muted, "muted letter"))
}
