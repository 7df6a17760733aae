package mats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func shout(_ context.Context, _ *mats.Stage, text string) (string, error) {
	if text == "" {
		return "", fmt.Errorf("wrapped: %w", &mats.Failure{Code: "empty", Message: "nothing to shout"})
	}
	return strings.ToUpper(text), nil
}

// hostRelay hosts an endpoint that passes its request to callee, and replies
// with the request and the reply in brackets.
func hostRelay(node *mats.Node, id, callee string) mats.Endpoint[string, string] {
	return hostSteps(node, id,
		step("", func(ctx context.Context, f *textFlow, request string) (mats.Outcome, error) {
			f.State += request
			if err := note(ctx, f.Tx(), id); err != nil {
				return mats.Outcome{}, err
			}
			return codegen.CallOutcome(f.Stage, "Back", callee, request)
		}),
		step("Back", func(_ context.Context, f *textFlow, reply string) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, f.State+"["+reply+"]")
		}))
}

func TestEachCallerGetsItsOwnStateBack(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		hostFunc(node, "T.leaf", shout)
		hostRelay(node, "T.middle", "T.leaf")
		top := hostRelay(node, "T.top", "T.middle")
		f.start(node)

		var calls errgroup.Group
		for i := range 50 {
			calls.Go(func() error {
				request := fmt.Sprint("é", i)
				reply, err := top.Call(f.ctx, request)
				if want := fmt.Sprintf("é%d[é%[1]d[É%[1]d]]", i); err == nil && reply != want {
					return fmt.Errorf("got %q, want %q", reply, want)
				}
				return err
			})
		}
		f.check(calls.Wait())
		f.wantNotes(slices.Repeat([]string{"T.top", "T.middle"}, 50)...)
		f.eventually("the outbox is emptied", func() bool { return f.count("mats_outbox") == 0 })
		if got := f.count("mats_inbox"); got != 250 {
			f.Errorf("the inbox has %d keys, want one for each of 250 stage runs", got)
		}
	})
}

func TestStageMayBeEnteredAgain(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	var path []string
	again := func(_ context.Context, f *textFlow, count string) (mats.Outcome, error) {
		f.State += "."
		if n := must(strconv.Atoi(count)); n > 0 {
			return codegen.NextOutcome(f.Stage, "Again", strconv.Itoa(n-1))
		}
		path = f.Info().Path
		return codegen.ReplyOutcome(f.Stage, f.State)
	}
	loop := hostSteps(node, "T.loop", step("", again), step("Again", again))
	f.start(node)
	if reply := must(loop.Call(f.ctx, "50")); len(reply) != 51 {
		t.Errorf("the state saw %d runs, want 51", len(reply))
	}
	if want := slices.Repeat([]string{"T.loop:Again"}, 32); !slices.Equal(path, want) {
		t.Errorf("path is %q, want only the last 32 stages", path)
	}
}

func TestFailureMovesUpTheStack(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		hostFunc(node, "T.leaf", shout)
		top := hostRelay(node, "T.top", "T.leaf")
		hostSteps(node, "T.done", step("", func(ctx context.Context, f *textFlow, reply string) (mats.Outcome, error) {
			outcome, _ := codegen.EndOutcome(f.Stage)
			return outcome, note(ctx, f.Tx(), f.State+" got "+reply)
		}).Catch(func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
			outcome, _ := codegen.EndOutcome(f.Stage)
			return outcome, note(ctx, f.Tx(), f.State+" got "+failure.Code)
		}))
		f.start(node)

		_, err := top.Call(f.ctx, "")
		if failure, ok := errors.AsType[*mats.Failure](err); !ok || *failure != (mats.Failure{Code: "empty", Message: "nothing to shout"}) {
			f.Errorf("Call returned %v, want the leaf's failure", err)
		}
		f.check(top.Request(f.ctx, "a", codegen.NewReplyTo[string]("T.done", "first")))
		f.check(top.Request(f.ctx, "", codegen.NewReplyTo[string]("T.done", "second")))
		f.check(top.Send(f.ctx, ""))
		f.wantDead("T.top", "failure", "0", "empty: nothing to shout")
		f.wantNotes("T.top", "T.top", "T.top", "T.top", "first got a[A]", "second got empty")
	})
}

func TestFailureAsErrorRollsBackAndFailCommits(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		noter := hostNoter(node, "T.note")
		endpoint := hostSteps(node, "T.fail", step("", func(ctx context.Context, f *textFlow, how string) (mats.Outcome, error) {
			if err := errors.Join(note(ctx, f.Tx(), how), noter.Send(ctx, how+" sent")); err != nil {
				return mats.Outcome{}, err
			}
			if how == "error" {
				return mats.Outcome{}, &mats.Failure{Code: how}
			}
			return codegen.FailOutcome(f.Stage, &mats.Failure{Code: how})
		}))
		f.start(node)
		for _, how := range []string{"error", "outcome"} {
			if _, err := endpoint.Call(f.ctx, how); err == nil || err.Error() != how {
				f.Errorf("got %v, want the failure %q", err, how)
			}
		}
		f.wantNotes("outcome", "outcome sent")
	})
}

func TestTraceIDFollowsTheFlowAndItsChildren(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	child := hostTerminator(node, "T.child", func(ctx context.Context, s *mats.Stage, _ string) error {
		s.Logger().Info("in the child")
		return note(ctx, s.Tx(), s.TraceID()+" from "+s.Info().From)
	})
	parent := hostTerminator(node, "T.parent", func(ctx context.Context, _ *mats.Stage, _ string) error {
		return errors.Join(child.Send(ctx, ""), child.Send(ctx, "", mats.TraceID("mail")))
	})
	f.start(node)
	f.check(parent.Send(f.ctx, "", mats.TraceID("web[1]")))
	f.wantNotes("web[1] from T.parent", "web[1]|mail from T.parent")
	if want := `msg="in the child" app=test traceId=web[1]|mail stage=T.child`; !strings.Contains(f.logs.String(), want) {
		t.Errorf("no log line has %s", want)
	}
}

func TestServiceMayStartAfterItsMessagesAreSent(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		sender := f.node(withoutStore)
		f.start(sender)
		f.check(codegen.NewTerminator[string](sender, "T.late").Send(f.ctx, "early"))
		f.check(sender.Stop(f.ctx))
		late := f.node()
		hostNoter(late, "T.late")
		f.start(late)
		f.wantNotes("early")
	})
}

func TestRepeatedDeliveriesTakeEffectOnce(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		sender := f.node()
		f.start(sender)
		f.check(codegen.NewTerminator[string](sender, "T.first").Send(f.ctx, "x"))
		message := f.take("T.first", 1)
		f.publish(slices.Repeat(message, 20)...)

		var replicas []*mats.Node
		for range 2 {
			node := f.node()
			second := hostNoter(node, "T.second")
			hostTerminator(node, "T.first", func(ctx context.Context, s *mats.Stage, text string) error {
				return errors.Join(note(ctx, s.Tx(), "first "+text), second.Send(ctx, "second "+text))
			}, mats.Concurrency(4))
			replicas = append(replicas, node)
		}
		f.start(replicas...)
		// Sent last, so every repeat has been handed out by the time it is done.
		f.check(codegen.NewTerminator[string](sender, "T.first").Send(f.ctx, "y"))
		f.wantNotes("first x", "first y", "second x", "second y")
		for _, node := range replicas {
			f.check(node.Stop(f.ctx))
		}
		f.wantNotes("first x", "first y", "second x", "second y")
	})
}

func TestLargeValuesArriveWhole(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		endpoint := hostFunc(node, "T.shout", shout)
		f.start(node)
		request := strings.Repeat("<a & \"b\">\x00\n", 20_000)
		if reply := must(endpoint.Call(f.ctx, request)); reply != strings.ToUpper(request) {
			f.Errorf("the reply of %d bytes differs", len(reply))
		}
	})
}
