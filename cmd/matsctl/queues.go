package main

import (
	"context"
	"flag"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

var queuesCommand = command{
	name: "queues", args: "[SERVICE|ENDPOINT]", maxArgs: 1,
	summary: "list the queues, with their depths, rates and consumers",
	help: `
Lists the queues of all services, or of one service or endpoint. It flags dead
letters, orphaned retries, messages that nobody is consuming, and those of them that
no running service hosts. The figures come from RabbitMQ's management API, and are
a few seconds old.

Each stage's ordinary queue is always listed, and the others when they are in use.
`,
	setup: func(flags *flag.FlagSet) action {
		all := flags.Bool("all", false, "list idle queues of every kind, as -json does")
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: time.Second})
			if err != nil {
				return err
			}
			queues, err := listQueues(ctx, client)
			if err != nil {
				return err
			}
			only := strings.Join(args, "")
			unhosted := findUnhosted(ctx, client, queues)
			queues = slices.DeleteFunc(queues, func(q admin.Queue) bool {
				return only != "" && only != q.Service && only != q.Endpoint && only != q.Stage
			})
			if len(queues) == 0 {
				return noQueues(client.Prefix() + only)
			}
			rows := queueRows(queues, unhosted)
			return s.show(rows, func() { s.printQueues(rows, *all) })
		}
	},
}

// A queueRow is Unhosted if no running service hosts the endpoint that its messages wait for.
type queueRow struct {
	admin.Queue
	Unhosted bool `json:"unhosted,omitempty"`
}

func queueRows(queues []admin.Queue, unhosted map[string]bool) []queueRow {
	rows := make([]queueRow, len(queues))
	for i, q := range queues {
		rows[i] = queueRow{q, q.Unattended() && unhosted[q.Endpoint]}
	}
	return rows
}

// findUnhosted asks the replicas only if some queue is in doubt.
func findUnhosted(ctx context.Context, client *admin.Client, queues []admin.Queue) map[string]bool {
	if len(admin.Unhosted(queues, nil)) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	replicas, err := client.Replicas(ctx, admin.Audience{})
	if err != nil { // a user who may only list still sees "no consumer"
		return nil
	}
	return admin.Unhosted(queues, replicas)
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

func (s *session) printQueues(queues []queueRow, all bool) {
	var unhosted []string
	t := s.table("QUEUE", "READY", "UNACKED", "CONSUMERS", "IN/S", "OUT/S", "NOTE")
	for _, q := range queues {
		if all || q.Kind == admin.QueueOrdinary || q.Depth() > 0 || q.InRate > 0 && q.Kind != admin.QueuePrivate {
			t.row(q.Name, q.Ready, q.Unacked, q.Consumers, q.InRate, q.OutRate, queueNote(q))
		}
		if q.Unhosted && !slices.Contains(unhosted, q.Endpoint) {
			unhosted = append(unhosted, q.Endpoint)
		}
	}
	t.Flush()
	if len(unhosted) > 0 {
		s.printf("\nMessages pile up for what no running service hosts. Start its service or, if it was removed for good:\n")
	}
	for _, endpoint := range unhosted {
		s.printf("  matsctl queues retire %s\n", endpoint)
	}
}

func queueNote(q queueRow) string {
	switch {
	case q.Unhosted:
		return "not hosted, no consumer"
	case q.Unattended():
		return "no consumer"
	case q.Depth() > 0 && q.Kind == admin.QueueDead:
		return "dead letters"
	case q.Depth() > 0 && q.Kind == admin.QueueOrphan:
		return "orphaned retries"
	}
	return ""
}
