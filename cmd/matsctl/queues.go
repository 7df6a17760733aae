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
			queues, err := listQueues(ctx, client)
			if err != nil {
				return err
			}
			only := strings.Join(args, "")
			queues = slices.DeleteFunc(queues, func(q admin.Queue) bool {
				return only != "" && only != q.Service && only != q.Endpoint && only != q.Stage
			})
			if len(queues) == 0 {
				return noQueues(client.Prefix() + only)
			}
			return s.show(queues, func() { s.printQueues(queues, *all) })
		}
	},
}

// listQueues fails under a wrong prefix, where finding no trouble would pass for good news.
func listQueues(ctx context.Context, client *admin.Client) ([]admin.Queue, error) {
	overview, err := client.Queues(ctx)
	queues, prefix := overview.Queues, client.Prefix()
	switch {
	case err != nil:
		return nil, err
	case len(queues) == 0:
		return nil, noQueues(prefix)
	case slices.ContainsFunc(queues, func(q admin.Queue) bool { return strings.HasPrefix(q.Name, ".") }) && !strings.HasSuffix(prefix, "."):
		return nil, nof("the prefix %q lacks its dot; give -prefix %q", prefix, prefix+".")
	case !slices.ContainsFunc(queues, func(q admin.Queue) bool { return q.Kind != admin.QueueOther && q.Kind != admin.QueuePrivate }):
		return nil, nof("no queue under the prefix %q is an endpoint's, though there are such as %s; check -prefix", prefix, prefix+queues[0].Name)
	}
	return queues, nil
}

func noQueues(start string) error {
	return nof("no queue's name starts with %q; check -prefix and the URL's vhost", start)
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
