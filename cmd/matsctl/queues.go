package main

import (
	"context"
	"flag"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

var queuesCommand = command{
	name: "queues", args: "[SERVICE|ENDPOINT]", maxArgs: 1,
	summary: "list the queues, with their depths, rates and consumers",
	help: `
Lists the queues of all services, or of one service or endpoint. It flags dead
letters, orphaned retries, and messages that nobody is consuming. The figures come
from RabbitMQ's management API, and are a few seconds old.

Each stage's ordinary queue is always listed, and the others when they are in use.
`,
	setup: func(flags *flag.FlagSet) action {
		all := flags.Bool("all", false, "list idle queues of every kind, as -json does")
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{})
			if err != nil {
				return err
			}
			overview, err := client.Queues(ctx)
			if err != nil {
				return err
			}
			only := strings.Join(args, "")
			queues := slices.DeleteFunc(overview.Queues, func(q admin.Queue) bool {
				return only != "" && only != q.Service && only != q.Endpoint && only != q.Stage
			})
			if len(queues) == 0 {
				return nof("no queue's name starts with %q; check -prefix and the URL's vhost", client.Prefix()+only)
			}
			return s.show(queues, func() { s.printQueues(queues, *all) })
		}
	},
}

func (s *session) printQueues(queues []admin.Queue, all bool) {
	t := s.table("QUEUE", "READY", "UNACKED", "CONSUMERS", "IN/S", "OUT/S", "NOTE")
	for _, q := range queues {
		if all || q.Kind == admin.QueueOrdinary || q.Depth() > 0 || q.InRate > 0 && q.Kind != admin.QueuePrivate {
			t.row(q.Name, q.Ready, q.Unacked, q.Consumers, q.InRate, q.OutRate, queueNote(q))
		}
	}
	t.Flush()
}

func queueNote(q admin.Queue) string {
	switch {
	case q.Unattended():
		return "no consumer"
	case q.Depth() > 0 && q.Kind == admin.QueueDead:
		return "dead letters"
	case q.Depth() > 0 && q.Kind == admin.QueueOrphan:
		return "orphaned retries"
	}
	return ""
}
