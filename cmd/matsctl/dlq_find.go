package main

import (
	"context"
	"errors"
	"flag"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

var dlqFindCommand = command{
	name: "dlq find", args: "TEXT [ENDPOINT]", minArgs: 1, maxArgs: 2,
	summary: "search the dead and muted letters of all endpoints, or of one",
	help: `
Lists the letters that have TEXT, in any case, in their trace id, error, stage,
reason, key or ids, or in who muted them and why. It reads each queue to its end, and
lists up to 1,000 letters of each.

  matsctl dlq find order-4711
`,
	setup: func(*flag.FlagSet) action {
		return func(ctx context.Context, s *session, args []string) error {
			if strings.TrimSpace(args[0]) == "" {
				return errors.New("say what to find")
			}
			client, err := s.connect(ctx, admin.Config{})
			if err != nil {
				return err
			}
			var list admin.BoxList
			if len(args) == 1 {
				list, err = client.Boxes(ctx)
			} else {
				box := admin.Box{Endpoint: endpointOf(args[1])}
				list.Depths, err = map[admin.Box]int{box: 0, {Endpoint: box.Endpoint, Muted: true}: 0}, client.CheckBox(ctx, box)
			}
			if err != nil {
				return err
			}
			if list.OnlyRunning {
				s.logger().Warn("the queues cannot be listed, so only the endpoints of running services are searched")
			}
			return s.find(ctx, client, list.Sorted(), args[0])
		}
	},
}

// find goes on past a box that cannot be read, and tells of it at the end.
func (s *session) find(ctx context.Context, client *admin.Client, boxes []admin.Box, text string) error {
	type match struct {
		admin.Box
		Count   int            `json:"count"`
		Letters []admin.Letter `json:"letters"`
	}
	matches, meter := []match{}, s.meter()
	var failures []error
	for _, box := range boxes {
		index, err := client.Index(ctx, box, admin.Query{Text: text}, meter.examined)
		switch meter.clear(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			failures = append(failures, err)
		case index.Count > 0:
			matches = append(matches, match{box, index.Count, oldestOf(index)})
		}
	}
	failures = append(failures, s.show(matches, func() {
		for _, m := range matches {
			s.printf("%s has %s with that text.\n\n", m.Endpoint, plural(m.Count, letterNoun(m.Box)))
			s.printLetters(m.Letters)
			if more := m.Count - len(m.Letters); more > 0 {
				s.printf("and %d more\n", more)
			}
			s.printf("\n")
		}
	}))
	if err := errors.Join(failures...); err != nil || len(matches) > 0 {
		return err
	}
	return nof("no letter in the %s that were searched has %q", plural(len(boxes), "queue"), text)
}
