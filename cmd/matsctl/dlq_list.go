package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

// lookTime is longer than a web page could wait.
const lookTime = time.Minute

var dlqListCommand = command{
	name: "dlq list", args: "[ENDPOINT]", maxArgs: 1,
	summary: "list an endpoint's dead letters by cause, or the endpoints that have any",
	help: `
Lists the causes of an endpoint's dead letters, and the letters, which stay where
they are. It looks at the first 1,000 unless given -all.

Without an endpoint, it counts the dead letters of each. That needs the
management API, whose counts lag by about 5 seconds.

  matsctl dlq list Order.place
`,
	setup: func(flags *flag.FlagSet) action {
		box := boxFlag(flags)
		all := flags.Bool("all", false, "list every letter, with only the first line of its error")
		group := flags.String("group", "", "list only the letters of the cause with this `id`")
		return func(ctx context.Context, s *session, args []string) error {
			client, err := s.connect(ctx, admin.Config{Patience: lookTime})
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return s.listBoxes(ctx, client)
			}
			endpoint := endpointOf(args[0])
			listing, err := s.look(ctx, client, box(endpoint), *all)
			if err == nil && listing.Total == 0 {
				err = client.CheckEndpoint(ctx, endpoint)
			}
			if err != nil {
				return err
			}
			return s.printListing(box(endpoint), listing, *group, *all)
		}
	},
}

// boxFlag declares -muted, and returns how to get from an argument to a box.
func boxFlag(flags *flag.FlagSet) func(endpoint string) admin.Box {
	muted := flags.Bool("muted", false, "use the endpoint's muted letters")
	return func(endpoint string) admin.Box { return admin.Box{Endpoint: endpoint, Muted: *muted} }
}

// endpointOf lets a command that only looks take a stage, since that is what the logs name.
func endpointOf(id string) string {
	endpoint, _, _ := strings.Cut(id, ":")
	return endpoint
}

func letterNoun(box admin.Box) string {
	if box.Muted {
		return "muted letter"
	}
	return "dead letter"
}

func (s *session) look(ctx context.Context, client *admin.Client, box admin.Box, all bool) (admin.Listing, error) {
	if !all {
		listing, err := client.Browse(ctx, box)
		if listing.Busy {
			err = fmt.Errorf("%w; try again", admin.ErrBusy)
		}
		return listing, err
	}
	listing, meter := admin.Listing{Letters: []admin.Letter{}}, s.meter()
	defer meter.clear()
	err := client.Walk(ctx, box, func(l admin.Letter, total int) {
		first, _, _ := strings.Cut(l.Error, "\n") // stacks would take too much memory
		l.Error = strings.Clone(first)
		listing.Letters, listing.Total = append(listing.Letters, l), total
		meter.update(len(listing.Letters), total, "")
	})
	return listing, err
}

// screenful is how many letters are listed, so that the causes stay in sight.
const screenful = 25

func (s *session) printListing(box admin.Box, listing admin.Listing, group string, all bool) error {
	seen := len(listing.Letters)
	listing.Letters = slices.DeleteFunc(listing.Letters, func(l admin.Letter) bool { return group != "" && l.Group != group })
	groups := admin.GroupLetters(listing.Letters)
	return s.show(struct {
		admin.Listing
		Groups []admin.Group `json:"groups"`
	}{listing, groups}, func() {
		s.printf("%s has %s.", box.Endpoint, plural(listing.Total, letterNoun(box)))
		if listing.Partial {
			s.printf(" This shows only %d of them; -all looks at the rest.", seen)
		}
		s.printf("\n")
		if len(groups) == 0 {
			return
		}
		s.printf("\n")
		t := s.table("GROUP", "COUNT", "STAGE", "REASON", "LAST", "ERROR")
		for _, g := range groups {
			t.row(g.ID, g.Count, brief(g.Stage, 60), brief(g.Reason, 20), g.Last, brief(g.Pattern, 100))
		}
		t.Flush()
		s.printf("\n")
		letters := listing.Letters
		if !all && group == "" {
			letters = letters[:min(len(letters), screenful)]
		}
		s.printLetters(letters)
		if more := len(listing.Letters) - len(letters); more > 0 {
			s.printf("and %d more, which -all or -group lists\n", more)
		}
		s.explainMarks(listing.Letters)
	})
}

func (s *session) printLetters(letters []admin.Letter) {
	t := s.table("ID", "DIED", "TRACE", "ERROR")
	for _, l := range letters {
		text := brief(l.Error, 100)
		if l.Obstacle != "" {
			text = fmt.Sprintf("[%s] %s", l.Obstacle, text)
		}
		if l.Muting != nil {
			text += " (muted by " + byAndWhy(brief(l.Muting.By, 40), brief(l.Muting.Why, 60)) + ")"
		}
		t.row(l.ID, l.At, brief(l.TraceID, 40), text)
	}
	t.Flush()
}

func (s *session) explainMarks(letters []admin.Letter) {
	counts := map[admin.Obstacle]int{}
	for _, l := range letters {
		counts[l.Obstacle]++
	}
	delete(counts, "")
	for _, obstacle := range slices.Sorted(maps.Keys(counts)) {
		s.printf("\n[%s] marks %s. Reissue is %s.\n", obstacle, plural(counts[obstacle], "letter"), hindrance(obstacle))
	}
}

func (s *session) listBoxes(ctx context.Context, client *admin.Client) error {
	queues, err := listQueues(ctx, client)
	if errors.Is(err, admin.ErrNoListing) {
		return fmt.Errorf("%w\nOne endpoint's letters can be listed without it: matsctl dlq list ENDPOINT", err)
	} else if err != nil {
		return err
	}
	type tally struct {
		Endpoint string `json:"endpoint"`
		Dead     int    `json:"dead"`
		Muted    int    `json:"muted"`
	}
	tallies := []tally{}
	for _, q := range queues {
		if q.Depth() == 0 || q.Kind != admin.QueueDead && q.Kind != admin.QueueMuted {
			continue
		}
		if len(tallies) == 0 || tallies[len(tallies)-1].Endpoint != q.Endpoint {
			tallies = append(tallies, tally{Endpoint: q.Endpoint})
		}
		if last := &tallies[len(tallies)-1]; q.Kind == admin.QueueDead {
			last.Dead = q.Depth()
		} else {
			last.Muted = q.Depth()
		}
	}
	return s.show(tallies, func() {
		if len(tallies) == 0 {
			s.printf("No dead letters in the %s under the prefix %q.\n", plural(len(queues), "queue"), client.Prefix())
		} else {
			t := s.table("ENDPOINT", "DEAD", "MUTED")
			for _, each := range tallies {
				t.row(each.Endpoint, each.Dead, each.Muted)
			}
			t.Flush()
		}
		s.printf("The broker's counts lag by about 5 seconds; \"dlq list ENDPOINT\" reads the queue itself.\n")
	})
}
