package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

var traceCommand = command{
	name: "trace", args: "[NAME]", maxArgs: 1,
	summary: "watch the ways that messages take, with counts, errors and rates",
	help: `
Has the replicas count their traffic, and prints the counts at each interval until
it is interrupted. With -json, each graph is one line. Replicas send only these
summaries, and count only while someone is watching. NAME is a service, an
endpoint, a stage, a topic or an app.
`,
	setup: func(flags *flag.FlagSet) action {
		every := flags.Duration("every", 2*time.Second, "the interval, from 100ms to 30s")
		period := flags.Duration("for", 0, "watch for this long, and print only the result")
		return func(ctx context.Context, s *session, args []string) error {
			if *every < 100*time.Millisecond || *every > 30*time.Second || *period < 0 {
				return errors.New("-every must be from 100ms to 30s, and -for not negative")
			}
			client, err := s.connect(ctx, admin.Config{})
			if err != nil {
				return err
			}
			only, ticks := strings.Join(args, ""), time.Tick(*every)
			if *period > 0 {
				*every, ticks = min(*every, *period/4), time.After(*period)
			}
			watcher := client.Watch(ctx, *every)
			for {
				select {
				case <-ctx.Done():
					if *period == 0 {
						_, quiet := focus(watcher.Graph(), only)
						return quiet
					}
				case <-ticks:
				}
				graph, quiet := focus(watcher.Graph(), only)
				if err := s.printGraph(graph); err != nil {
					return err
				}
				switch {
				case *period > 0 && graph.Replicas == 0:
					return nof("no replica answered under the prefix %q", client.Prefix())
				case *period > 0:
					return quiet
				case quiet != nil:
					fmt.Fprintln(s.stderr, line(quiet.Error()))
				}
			}
		}
	},
}

// focus also says why, if the name has no traffic.
func focus(g admin.Graph, name string) (admin.Graph, error) {
	g, err := g.Focus(name)
	switch {
	case err != nil:
		return g, nof("%v", err)
	case name != "" && len(g.Edges) == 0:
		return g, nof("saw no traffic to or from %q", name)
	}
	return g, nil
}

func (s *session) printGraph(g admin.Graph) error {
	if s.json {
		return s.printJSON(g, "")
	}
	if isTerminal(s.stdout) {
		fmt.Fprint(s.stdout, "\x1b[H\x1b[2J")
	}
	s.printf("%s  %s answering", clock(time.Now()), plural(g.Replicas, "replica"))
	if !g.Since.IsZero() {
		s.printf("; counted since %s", clock(g.Since))
	}
	if g.Partial {
		s.printf("; there are too many edges to count them all")
	}
	if g.Trouble != "" {
		s.printf("; %s", g.Trouble)
	}
	s.printf("\n")
	if len(g.Edges) == 0 {
		return nil
	}
	t := s.table("FROM", "TO", "RUNS/S", "ERRORS/S", "SUCCEEDED", "FAILED", "RETRIED", "DEAD")
	for _, e := range g.Edges {
		to := e.To
		if e.Caller {
			to += " (caller)"
		} else if e.Topic != "" {
			to += " (by " + e.Topic + ")"
		}
		t.row(e.Sender(), to, e.Rate, e.ErrorRate, e.Succeeded, e.Failed, e.Retried, e.DeadLettered)
	}
	return t.Flush()
}
