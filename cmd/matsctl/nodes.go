package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/mats"
)

var nodesCommand = command{
	name:    "nodes",
	summary: "list the running replicas, with their health and stages",
	help:    "Asks the running replicas to describe themselves, and lists the destinations for which\nthe broker does not take their messages. One that hosts no stage does not answer.",
	setup: func(flags *flag.FlagSet) action {
		to, config := audienceFlags(flags)
		stages := flags.Bool("stages", false, "list each replica's stages")
		return func(ctx context.Context, s *session, _ []string) error {
			client, err := s.connect(ctx, *config)
			if err != nil {
				return err
			}
			replicas, err := client.Replicas(ctx, *to)
			if err != nil {
				return err
			}
			err = s.show(replicas, func() {
				switch {
				case len(replicas) == 0:
				case *stages:
					s.printStages(replicas)
				default:
					s.printReplicas(replicas)
				}
				s.printStuck(replicas)
			})
			if len(replicas) == 0 {
				return nof("no replica answered under the prefix %q; check -prefix and -node, or raise -wait", client.Prefix())
			} else if len(replicas) < to.Expect {
				return nof("only %d of %d replicas answered", len(replicas), to.Expect)
			}
			return err
		}
	},
}

func audienceFlags(flags *flag.FlagSet) (*admin.Audience, *admin.Config) {
	to, config := &admin.Audience{By: operator()}, new(admin.Config)
	flags.StringVar(&to.Node, "node", "", "address only the app or the replica of this `name`")
	flags.IntVar(&to.Expect, "expect", 0, "listen until this `many` replicas have answered, for 35 seconds at most")
	flags.DurationVar(&config.Patience, "wait", time.Second, "how long to listen for answers, without -expect")
	return to, config
}

func (s *session) printReplicas(replicas []mats.Description) {
	t := s.table("APP", "REPLICA", "VERSION", "SINCE", "STAGES", "PAUSED", "HEALTH")
	for _, r := range replicas {
		paused := 0
		for _, stage := range r.Stages {
			if stage.Paused {
				paused++
			}
		}
		health := "ok"
		if r.StuckCount > 0 {
			health = plural(r.StuckCount, "stuck destination")
		}
		if admin.NotReady(r) {
			health = "starting or stopping"
		} else if r.Trouble != "" {
			health = brief(r.Trouble, 200)
		}
		t.row(r.App, r.Replica, cmp.Or(r.Version, "-"), r.CreatedAt, len(r.Stages), paused, health)
	}
	t.Flush()
}

func (s *session) printStuck(replicas []mats.Description) {
	if !slices.ContainsFunc(replicas, func(r mats.Description) bool { return r.StuckCount > 0 }) {
		return
	}
	s.printf("\nThe broker does not take the messages for these destinations. The replicas keep trying.\n")
	t := s.table("REPLICA", "DESTINATION", "SINCE", "CAUSE")
	for _, r := range replicas {
		for _, stuck := range r.Stuck {
			t.row(r.Replica, stuck.Name, stuck.Since, brief(stuck.Cause, 300))
		}
		if more := r.StuckCount - len(r.Stuck); more > 0 {
			t.row(r.Replica, fmt.Sprintf("and %d more", more))
		}
	}
	t.Flush()
}

func (s *session) printStages(replicas []mats.Description) {
	t := s.table("REPLICA", "STAGE", "INPUT", "CONCURRENCY", "BUSY", "WAITING", "NOTE")
	for _, r := range replicas {
		for _, stage := range r.Stages {
			t.row(r.Replica, stage.ID, stage.Input, stage.Concurrency, stage.Busy, stage.Waiting, stageNote(stage))
		}
	}
	t.Flush()
}

func stageNote(stage mats.StageDescription) string {
	var notes []string
	if stage.Paused {
		notes = append(notes, "paused")
	}
	if stage.SingleActive {
		notes = append(notes, "single active")
	}
	if stage.AtLeastOnce {
		notes = append(notes, "at least once")
	}
	return strings.Join(notes, ", ")
}
