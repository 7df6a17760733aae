package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

const (
	letterArgs   = "ENDPOINT [ID...]"
	choosingHelp = `
Choose letters by their IDs from "dlq list", by message ids from a service's log,
with -group, or with -all. Letters that arrive meanwhile are left alone.
`
)

var dlqReissueCommand = command{
	name: "dlq reissue", args: letterArgs, minArgs: 1, maxArgs: many,
	summary: "send dead letters back to their stages",
	help: `
Sends dead letters back to the stages that gave up on them, with a fresh set of
attempts. If it is cut short, run it again: none is lost, and each takes effect
once. The report of a failure cannot be reissued.

A letter whose caller has stopped waiting is left, since the caller may have had
the work done anew. Find out whether it has before you give -force.
` + choosingHelp + `
  matsctl dlq reissue Order.place -all
`,
	setup: func(flags *flag.FlagSet) action {
		box, a := boxFlag(flags), actionFlags(flags)
		flags.BoolVar(&a.Force, "force", false, "also reissue letters that could take effect twice: the caller has stopped waiting, the flow has expired, or they are over 7 days old")
		return func(ctx context.Context, s *session, args []string) error {
			return s.act(ctx, (*admin.Client).Reissue, "reissued", box(args[0]), *a, args[1:])
		}
	},
}

var dlqMuteCommand = command{
	name: "dlq mute", args: letterArgs, minArgs: 1, maxArgs: many,
	summary: "park dead letters in a queue of their own, with who and why",
	help: `
Moves dead letters to the endpoint's muted queue, where they wait for a fix without
setting off alerts. The other dlq commands reach them there with -muted.
` + choosingHelp + `
  matsctl dlq mute Order.place -group 5f1c0e7a9b3d2c48 -why "fixed in the next release"
`,
	setup: func(flags *flag.FlagSet) action {
		a := actionFlags(flags)
		flags.StringVar(&a.Why, "why", "", "the `reason`, which is kept with each letter")
		flags.StringVar(&a.By, "by", "", "the `name` to keep with each letter (default user@host)")
		return func(ctx context.Context, s *session, args []string) error {
			return s.act(ctx, (*admin.Client).Mute, "muted", admin.Box{Endpoint: args[0]}, *a, args[1:])
		}
	},
}

var dlqUnmuteCommand = command{
	name: "dlq unmute", args: letterArgs, minArgs: 1, maxArgs: many,
	summary: "move muted letters back among the dead ones",
	help:    "Moves muted letters back among the endpoint's dead letters.\n" + choosingHelp,
	setup: func(flags *flag.FlagSet) action {
		a := actionFlags(flags)
		return func(ctx context.Context, s *session, args []string) error {
			return s.act(ctx, (*admin.Client).Unmute, "unmuted", admin.Box{Endpoint: args[0], Muted: true}, *a, args[1:])
		}
	},
}

var dlqDeleteCommand = command{
	name: "dlq delete", args: letterArgs, minArgs: 1, maxArgs: many,
	summary: "delete dead letters, after asking",
	help:    "Deletes dead letters for good, which ends their flows and frees their keys. It asks first.\n" + choosingHelp,
	setup: func(flags *flag.FlagSet) action {
		box, a := boxFlag(flags), actionFlags(flags)
		yes := flags.Bool("yes", false, "do not ask")
		return func(ctx context.Context, s *session, args []string) error {
			do := s.deleteAfterAsking
			if *yes {
				do = (*admin.Client).Delete
			} else if !s.attended {
				return errors.New("deleting asks first, and there is no terminal to ask on; -yes deletes without asking")
			}
			return s.act(ctx, do, "deleted", box(args[0]), *a, args[1:])
		}
	},
}

func actionFlags(flags *flag.FlagSet) *admin.Action {
	a := new(admin.Action)
	flags.BoolVar(&a.All, "all", false, "choose every letter")
	flags.StringVar(&a.Group, "group", "", "choose the letters of the cause with this `id`")
	return a
}

type deed func(*admin.Client, context.Context, admin.Box, admin.Action) (admin.Result, error)

func (s *session) act(ctx context.Context, do deed, done string, box admin.Box, a admin.Action, ids []string) error {
	if endpoint := endpointOf(box.Endpoint); endpoint != box.Endpoint {
		return fmt.Errorf("%s is a stage, and an endpoint's stages keep their letters together; give %s, "+
			"and choose the stage's letters by their IDs or with -group", box.Endpoint, endpoint)
	}
	meter := s.meter()
	a.IDs, a.By = ids, cmp.Or(a.By, operator())
	a.Progress = func(r admin.Result) { meter.update(r.Examined, r.Total, fmt.Sprintf(", %d %s", r.Done, done)) }
	if a.Check() != nil {
		return errors.New("say which letters, in one way: by their IDs, with -group ID, or with -all")
	}
	client, err := s.connect(ctx, admin.Config{Logger: s.logger()})
	if err != nil {
		return err
	}
	result, err := do(client, ctx, box, a)
	meter.clear()
	if err == nil && result.Total == 0 {
		err = client.CheckBox(ctx, box)
	}
	if err != nil && result.Done == 0 {
		return err
	}
	shown := s.show(result, func() { s.printf("%s %s.\n", plural(result.Done, letterNoun(box)), done) })
	if err := cmp.Or(err, shown); err != nil {
		return err
	}
	return leftUndone(a, result, func(id string) string { return hint(ctx, client, box, id) })
}

func leftUndone(a admin.Action, result admin.Result, hintAt func(id string) string) error {
	var left []error
	for _, obstacle := range slices.Sorted(maps.Keys(result.Skipped)) {
		left = append(left, nof("%d left; reissue is %s", result.Skipped[obstacle], hindrance(obstacle)))
	}
	if n := len(result.Missing); n > 0 {
		left = append(left, nof("no letter found for %s: %s; %s", plural(n, "id"), brief(strings.Join(result.Missing, " "), 200), hintAt(result.Missing[0])))
	}
	if a.Group != "" && result.Done == 0 && len(left) == 0 {
		return nof("no letter is in the group %q; %s", a.Group, hintAt(a.Group))
	}
	return errors.Join(left...)
}

// deleteAfterAsking deletes just the letters that it asked about, and holds none
// while it waits for the answer.
func (s *session) deleteAfterAsking(client *admin.Client, ctx context.Context, box admin.Box, a admin.Action) (admin.Result, error) {
	meter, looking := s.meter(), a
	looking.Progress = func(r admin.Result) { meter.update(r.Examined, r.Total, "") }
	found, err := client.Select(ctx, box, looking)
	meter.clear()
	if err != nil {
		return admin.Result{}, err
	} else if found.Count == 0 {
		return admin.Result{Examined: found.Total, Total: found.Total, Missing: found.Missing}, nil
	}
	s.readKeys(ctx, box.Endpoint, found.Sample)
	for _, l := range found.Sample {
		fmt.Fprintf(s.stderr, "%s  %s  %s\n", l.ID, line(l.TraceID), line(errorAndKey(l)))
	}
	if more := found.Count - len(found.Sample); more > 0 {
		fmt.Fprintf(s.stderr, "and %d more\n", more)
	}
	if found.Keyed > 0 {
		fmt.Fprintf(s.stderr, "This covers %s with a key. Deleting one that holds its key cancels its flow, runs its undos, and starts the next request.\n", plural(found.Keyed, "letter"))
	}
	if err := s.confirm(ctx, fmt.Sprintf("Delete %s of %s for good?", plural(found.Count, letterNoun(box)), line(box.Endpoint)), "deleted"); err != nil {
		return admin.Result{}, err
	}
	a.Within = found
	return client.Delete(ctx, box, a)
}

// confirm says that nothing was done, in that word, unless the answer is yes.
func (s *session) confirm(ctx context.Context, question, done string) error {
	fmt.Fprint(s.stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(s.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return nof("nothing was %s", done)
		}
		return nil
	}
}
