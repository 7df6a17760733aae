package mats_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestFailedRunsLeaveNothingBehind(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(longLeases)
		noter := hostNoter(node, "T.note")
		keys := make(chan string, 3)
		flaky := hostFunc(node, "T.flaky", func(ctx context.Context, s *mats.Stage, _ string) (string, error) {
			keys <- s.IdempotencyKey()
			attempt := fmt.Sprint("attempt ", s.Info().Attempt)
			err := errors.Join(note(ctx, s.Tx(), attempt), noter.Send(ctx, attempt+" sent"))
			switch s.Info().Attempt {
			case 1:
				return "", errors.New("not yet")
			case 2:
				panic("nor now")
			}
			return attempt, err
		}, quickRetry)
		f.start(node)
		if reply := must(flaky.Call(f.ctx, "")); reply != "attempt 3" {
			f.Errorf("got %q", reply)
		}
		f.wantNotes("attempt 3", "attempt 3 sent")
		if a, b, c := <-keys, <-keys, <-keys; a != b || b != c {
			f.Errorf("the idempotency key changed between runs: %s, %s, %s", a, b, c)
		}
	})
}

func TestDeadLetterKeepsItsCauseAndContinuesWhenReissued(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(longLeases)
		var mended atomic.Bool
		var runs atomic.Int32
		hostFunc(node, "T.leaf", func(_ context.Context, s *mats.Stage, text string) (string, error) {
			runs.Add(1)
			if !mended.Load() {
				return "", errors.New("the printer is on fire")
			}
			return fmt.Sprint(text, s.Info().Attempt), nil
		}, quickRetry)
		top := hostRelay(node, "T.top", "T.leaf")
		f.start(node)
		replies := make(chan string, 1)
		go func() {
			reply, err := top.Call(f.ctx, "x", mats.TraceID("web[7]"))
			replies <- fmt.Sprint(reply, " ", err)
		}()

		dead := f.wantDead("T.leaf", "error", "3", "the printer is on fire")
		if h := dead.Headers; h["mats-stage"] != "T.leaf" || h["mats-trace-id"] != "web[7]" || h["mats-app"] != "test" || runs.Load() != 3 {
			f.Errorf("after %d runs the headers are %q", runs.Load(), h)
		}
		mended.Store(true)
		dead.To = driver.Queue{Name: "T.leaf"}
		f.publish(dead, dead)
		if reply := receive(f, replies); reply != "x[x1] <nil>" {
			f.Errorf("got %q", reply)
		}
	})
}

func TestMistakesAreDeadLetteredAtOnce(t *testing.T) {
	var nilFailure *mats.Failure
	cases := map[string]struct {
		run  textStage
		want string
	}{
		"refusal": {func(context.Context, *textFlow, string) (mats.Outcome, error) {
			return mats.Outcome{}, fmt.Errorf("checking: %w", mats.Refuse(errors.New("no such country")))
		}, "checking: no such country"},
		"no outcome": {func(context.Context, *textFlow, string) (mats.Outcome, error) {
			return mats.Outcome{}, nil
		}, "neither an outcome nor an error"},
		"dropped outcome": {func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			_, _ = codegen.CallOutcome(f.Stage, "Back", "T.other", "")
			return codegen.ReplyOutcome(f.Stage, "")
		}, "made 2 outcomes"},
		"nil failure as error": {func(context.Context, *textFlow, string) (mats.Outcome, error) {
			return mats.Outcome{}, nilFailure
		}, "nil *mats.Failure"},
		"nil failure as outcome": {func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			return codegen.FailOutcome(f.Stage, nil)
		}, "nil *mats.Failure"},
		"end with a caller waiting": {func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			return codegen.EndOutcome(f.Stage)
		}, "T.done waits for a reply"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := localFabric(t)
			node := f.node()
			endpoint := hostSteps(node, "T.wrong", step("", func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
				if err := note(ctx, f.Tx(), text); err != nil {
					return mats.Outcome{}, err
				}
				return c.run(ctx, f, text)
			}))
			f.start(node)
			f.check(endpoint.Request(f.ctx, "x", codegen.NewReplyTo[string]("T.done", "")))
			f.wantDead("T.wrong", "refused", "1", c.want)
			f.wantNotes()
		})
	}
}

func TestRequestOfAnotherShapeIsDeadLettered(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostNoter(node, "T.note")
	f.start(node)
	f.check(codegen.NewTerminator[int](node, "T.note").Send(f.ctx, 7))
	f.wantDead("T.note", "undecodable", "1", "cannot decode string")
}

func TestHugeErrorIsCutAndTheNextMessageHandled(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		endpoint := hostTerminator(node, "T.loud", func(ctx context.Context, s *mats.Stage, text string) error {
			if text == "bad" {
				return errors.New(strings.Repeat("€", 350_000))
			}
			return note(ctx, s.Tx(), text)
		}, quickRetry, mats.Concurrency(1))
		f.start(node)
		f.check(errors.Join(endpoint.Send(f.ctx, "bad"), endpoint.Send(f.ctx, "good")))
		if text := f.wantDead("T.loud", "error", "3", "€€…").Headers["mats-error"]; len(text) > 9000 {
			f.Errorf("the cause has %d bytes", len(text))
		}
		f.wantNotes("good")
	})
}

func TestNodeWithoutADatabaseRetriesOnTheBroker(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(withoutStore)
		failing := hostTerminator(node, "T.failing", func(context.Context, *mats.Stage, string) error {
			return errors.New("always")
		}, mats.AtLeastOnce(), quickRetry)
		f.start(node)
		for _, options := range [][]mats.SendOption{nil, {mats.NonPersistent()}} {
			f.check(failing.Send(f.ctx, "", options...))
			f.wantDead("T.failing", "error", "3", "always")
		}
	})
}
