package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

var queuesCommand = command{
	name: "queues", args: "[SERVICE|ENDPOINT]", maxArgs: 1,
	summary: "list the queues, with their depths, rates and consumers",
	help: `
Lists the queues of all services, or of one service or endpoint, and then what needs
attention anywhere in the system, as "matsctl status" does. The figures come from
the broker, and may be a few seconds old. One that it lacks is "unknown", and the
rates are left out if it keeps none.

Each stage's ordinary queue is always listed, and the others when they are in use.
`,
	setup: func(flags *flag.FlagSet) action {
		all := flags.Bool("all", false, "list idle queues of every kind, as -json does")
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: time.Second})
			if err != nil {
				return err
			}
			overview, err := listSystem(ctx, client)
			if err != nil {
				return err
			}
			only := strings.Join(args, "")
			queues := slices.DeleteFunc(slices.Clone(overview.Queues), func(q admin.Queue) bool {
				return only != "" && only != q.Service && only != q.Endpoint && only != q.Stage
			})
			if len(queues) == 0 {
				return noQueues(client.Prefix() + only)
			}
			alerts := findAlerts(ctx, client, admin.Survey{Overview: overview}, time.Second)
			rows := queueRows(queues, alerts)
			return s.show(rows, func() {
				s.printQueues(rows, *all, overview.RatesOff)
				if len(alerts) > 0 {
					s.printf("\n")
					s.printAlerts(alerts)
				}
			})
		}
	},
}

// A figure is a number that the broker may not have given.
type figure[T int | float64] struct {
	value   T
	unknown bool
}

// cell is for a table.
func (f figure[T]) cell() any {
	if f.unknown {
		return "unknown"
	}
	return f.value
}

func (f figure[T]) MarshalJSON() ([]byte, error) {
	if f.unknown {
		return []byte("null"), nil
	}
	return json.Marshal(f.value)
}

// A queueRow has figures in place of its queue's numbers.
type queueRow struct {
	admin.Queue
	Ready     figure[int]       `json:"ready"`
	Unacked   figure[int]       `json:"unacked"`
	Consumers figure[int]       `json:"consumers"`
	InRate    figure[float64]   `json:"inRate"`
	OutRate   figure[float64]   `json:"outRate"`
	Alerts    []admin.AlertKind `json:"alerts,omitempty"`
	// Unhosted says that no running service hosts its endpoint.
	Unhosted bool `json:"unhosted,omitempty"`
}

func queueRows(queues []admin.Queue, alerts []admin.Alert) []queueRow {
	bySubject := map[string][]admin.Alert{}
	for _, a := range alerts {
		bySubject[a.Subject] = append(bySubject[a.Subject], a)
	}
	rows := make([]queueRow, len(queues))
	for i, q := range queues {
		row := queueRow{
			Queue: q, Ready: figure[int]{q.Ready, q.DepthUnknown}, Unacked: figure[int]{q.Unacked, q.DepthUnknown},
			Consumers: figure[int]{q.Consumers, q.UsageUnknown},
			InRate:    figure[float64]{q.InRate, q.RatesUnknown}, OutRate: figure[float64]{q.OutRate, q.RatesUnknown},
		}
		for _, a := range bySubject[cmp.Or(q.Stage, q.Endpoint, q.Name)] {
			if concerns(a.Kind, q) {
				row.Alerts, row.Unhosted = append(row.Alerts, a.Kind), row.Unhosted || a.Unhosted
			}
		}
		rows[i] = row
	}
	return rows
}

// concerns reports whether an alert about a queue's stage or endpoint belongs in its row.
func concerns(kind admin.AlertKind, q admin.Queue) bool {
	switch kind {
	case admin.AlertDeadLetters:
		return q.Kind == admin.QueueDead
	case admin.AlertNoConsumer:
		return q.Stage != "" && q.Ready > 0
	}
	return q.Kind == admin.QueueOrdinary || q.Depth() > 0 && q.Kind != admin.QueueDead && q.Kind != admin.QueueMuted
}

// listSystem fails under a wrong prefix, where finding no trouble would pass for good news.
func listSystem(ctx context.Context, client *admin.Client) (admin.Overview, error) {
	overview, err := client.Queues(ctx)
	queues, prefix := overview.Queues, client.Prefix()
	switch {
	case err != nil:
	case len(queues) == 0 && !strings.HasSuffix(prefix, "."): // A broker may list by the whole prefix only.
		err = fmt.Errorf("%w; if the prefix lacks its dot, give -prefix %q", noQueues(prefix), prefix+".")
	case len(queues) == 0:
		err = noQueues(prefix)
	case slices.ContainsFunc(queues, func(q admin.Queue) bool { return strings.HasPrefix(q.Name, ".") }) && !strings.HasSuffix(prefix, "."):
		err = nof("the prefix %q lacks its dot; give -prefix %q", prefix, prefix+".")
	case !slices.ContainsFunc(queues, func(q admin.Queue) bool { return q.Kind != admin.QueueOther && q.Kind != admin.QueuePrivate }):
		err = nof("no queue under the prefix %q is an endpoint's, though there are such as %s; check -prefix", prefix, prefix+queues[0].Name)
	}
	return overview, err
}

func noQueues(start string) error {
	return nof("no queue's name starts with %q; check -prefix, and that the URL and the user lead to where the services are", start)
}

func (s *session) printQueues(rows []queueRow, all, ratesOff bool) {
	columns := func(cells ...any) []any {
		if ratesOff {
			return slices.Delete(cells, 4, 6)
		}
		return cells
	}
	t := s.table(columns("QUEUE", "READY", "UNACKED", "CONSUMERS", "IN/S", "OUT/S", "NOTE")...)
	for _, r := range rows {
		q := r.Queue
		if all || q.Kind == admin.QueueOrdinary || q.Depth() > 0 || (q.InRate > 0 || q.DepthUnknown) && q.Kind != admin.QueuePrivate {
			t.row(columns(q.Name, r.Ready.cell(), r.Unacked.cell(), r.Consumers.cell(), r.InRate.cell(), r.OutRate.cell(), r.note())...)
		}
	}
	t.Flush()
}

func (r queueRow) note() string {
	var notes []string
	if r.Unhosted {
		notes = append(notes, "not hosted")
	}
	for _, kind := range r.Alerts {
		notes = append(notes, string(kind))
	}
	if r.Unattended() && slices.Contains(r.Alerts, admin.AlertPaused) {
		notes = append(notes, "no consumer")
	}
	return strings.Join(notes, ", ")
}
