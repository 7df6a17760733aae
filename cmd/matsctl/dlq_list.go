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
Lists the causes of all an endpoint's dead letters, and the oldest letters, which
stay where they are.

Without an endpoint, it gives the broker's count of the dead letters of each.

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
			from := box(endpointOf(args[0]))
			listing, err := s.look(ctx, client, from, *group, *all)
			if err == nil && listing.Total == 0 {
				err = client.CheckBox(ctx, from)
			}
			if err != nil {
				return err
			}
			s.readKeys(ctx, from.Endpoint, listing.Letters)
			return s.printListing(from, listing, *all || *group != "")
		}
	},
}

// examined is the progress of reading a box.
func (m *meter) examined(letters, total int) { m.update(letters, total, "") }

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

const (
	// listed is how many letters a listing has without -all.
	listed = 1000
	// screenful is how many of them are printed, so that the causes stay in sight.
	screenful = 25
)

type listing struct {
	admin.Listing
	Groups []*admin.Cause `json:"groups"`
}

func (s *session) look(ctx context.Context, client *admin.Client, box admin.Box, group string, all bool) (listing, error) {
	found, meter := listing{admin.Listing{Letters: []admin.Letter{}}, []*admin.Cause{}}, s.meter()
	defer meter.clear()
	if all { // an index may have no room for them
		err := client.Walk(ctx, box, func(l admin.Letter, total int) {
			if found.Total++; group == "" || l.Group == group {
				first, _, _ := strings.Cut(l.Error, "\n") // stacks would take too much memory
				l.Error = strings.Clone(first)
				found.Letters = append(found.Letters, l)
			}
			meter.examined(found.Total, total)
		})
		found.Groups = append(found.Groups, admin.GroupLetters(found.Letters)...)
		return found, err
	}
	index, err := client.Index(ctx, box, admin.Query{Group: group}, meter.examined)
	if err != nil {
		return listing{}, err
	}
	found.Groups, found.Letters = append(found.Groups, index.Causes...), oldestOf(index)
	found.Total, found.Partial = index.Total, len(found.Letters) < index.Count
	return found, nil
}

func oldestOf(index *admin.Index) []admin.Letter {
	letters := index.Letters[max(0, len(index.Letters)-listed):]
	list := make([]admin.Letter, 0, len(letters))
	for _, l := range slices.Backward(letters) {
		list = append(list, *l)
	}
	return list
}

func (s *session) printListing(box admin.Box, found listing, whole bool) error {
	return s.show(found, func() {
		s.printf("%s has %s.\n", box.Endpoint, plural(found.Total, letterNoun(box)))
		if len(found.Groups) == 0 {
			return
		}
		s.printf("\n")
		t, count := s.table("GROUP", "COUNT", "STAGE", "REASON", "LAST", "ERROR"), 0
		for _, g := range found.Groups {
			t.row(g.ID, g.Count, brief(g.Stage, 60), brief(g.Reason, 20), g.Last, brief(g.Pattern, 100))
			count += g.Count
		}
		t.Flush()
		s.printf("\n")
		letters := found.Letters
		if !whole {
			letters = letters[:min(len(letters), screenful)]
		}
		s.printLetters(letters)
		if more := count - len(letters); more > 0 {
			s.printf("and %d more, which -all lists\n", more)
		}
		s.explainMarks(found.Letters)
	})
}

func (s *session) printLetters(letters []admin.Letter) {
	t := s.table("ID", "DIED", "TRACE", "ERROR")
	for _, l := range letters {
		text := errorAndKey(l)
		if hasEnded(l) {
			text = "[ended] " + text
		} else if l.Obstacle != "" {
			text = fmt.Sprintf("[%s] %s", l.Obstacle, text)
		}
		if l.Muting != nil {
			text += " (muted by " + byAndWhy(brief(l.Muting.By, 40), brief(l.Muting.Why, 60)) + ")"
		}
		t.row(l.ID, l.At, l.TraceID, text)
	}
	t.Flush()
}

func (s *session) explainMarks(letters []admin.Letter) {
	counts, ended := map[admin.Obstacle]int{}, 0
	for _, l := range letters {
		if hasEnded(l) {
			ended++
		} else {
			counts[l.Obstacle]++
		}
	}
	if ended > 0 {
		s.printf("\n[ended] marks %s. For each, %s.\n", plural(ended, "letter"), endedText)
	}
	delete(counts, "")
	for _, obstacle := range slices.Sorted(maps.Keys(counts)) {
		s.printf("\n[%s] marks %s. Reissue is %s.\n", obstacle, plural(counts[obstacle], "letter"), hindrance(obstacle))
	}
}

func (s *session) listBoxes(ctx context.Context, client *admin.Client) error {
	overview, err := listSystem(ctx, client)
	if errors.Is(err, admin.ErrNoListing) {
		return fmt.Errorf("%w\nOne endpoint's letters can be listed without it: matsctl dlq list ENDPOINT", err)
	} else if err != nil {
		return err
	}
	type tally struct {
		Endpoint string      `json:"endpoint"`
		Dead     figure[int] `json:"dead"`
		Muted    figure[int] `json:"muted"`
	}
	queues, tallies := overview.Queues, []tally{}
	var unknown []string
	for _, q := range queues {
		if q.Depth() == 0 && !q.DepthUnknown || q.Kind != admin.QueueDead && q.Kind != admin.QueueMuted {
			continue
		}
		if q.DepthUnknown {
			unknown = append(unknown, q.Name)
		}
		if len(tallies) == 0 || tallies[len(tallies)-1].Endpoint != q.Endpoint {
			tallies = append(tallies, tally{Endpoint: q.Endpoint})
		}
		if last := &tallies[len(tallies)-1]; q.Kind == admin.QueueDead {
			last.Dead = figure[int]{q.Depth(), q.DepthUnknown}
		} else {
			last.Muted = figure[int]{q.Depth(), q.DepthUnknown}
		}
	}
	err = s.show(tallies, func() {
		if len(tallies) == 0 {
			s.printf("No dead letters in the %s under the prefix %q.\n", plural(len(queues), "queue"), client.Prefix())
		} else {
			t := s.table("ENDPOINT", "DEAD", "MUTED")
			for _, each := range tallies {
				t.row(each.Endpoint, each.Dead.cell(), each.Muted.cell())
			}
			t.Flush()
		}
		if overview.Lag > 0 {
			s.printf("The broker's counts lag by about %.0f seconds; \"dlq list ENDPOINT\" reads the queue itself.\n", overview.Lag.Seconds())
		}
	})
	if err == nil && len(unknown) > 0 { // so that no script takes a missing count for none
		return fmt.Errorf("the number of letters is unknown for %s, such as %s; a queue that is new or down may have no count", plural(len(unknown), "queue"), unknown[0])
	}
	return err
}
