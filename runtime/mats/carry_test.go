package mats_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestDirectSharesTheTransaction(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		var committed atomic.Int64
		chain := hostSteps(node, "T.chain",
			step("", func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
				f.State = "state "
				f.AfterCommit(func(context.Context) error { panic("logged, and no more") })
				f.AfterCommit(func(context.Context) error { committed.Add(1); return nil })
				outcome, err := codegen.NextOutcome(f.Stage, "Then", text, mats.Direct())
				return outcome, errors.Join(err, note(ctx, f.Tx(), text), f.Attach("a", []byte("handed on ")))
			}),
			step("Then", func(_ context.Context, f *textFlow, text string) (mats.Outcome, error) {
				if text == "fail" {
					return mats.Outcome{}, &mats.Failure{Code: text}
				} else if f.Info().Attempt == 1 {
					return mats.Outcome{}, errors.New("both run again")
				}
				return codegen.ReplyOutcome(f.Stage, f.State+string(must(f.Attachment("a")))+f.Info().Stage)
			}))
		f.start(node)
		f.wantReply(chain, "fail", "failed: fail")
		f.wantReply(chain, "once", "state handed on T.chain:Then")
		f.check(node.Stop(f.ctx))
		if f.wantNotes("once"); f.count("mats_inbox") != 2 || committed.Load() != 1 {
			f.Errorf("%d messages were recorded, and AfterCommit ran %d times", f.count("mats_inbox"), committed.Load())
		}
	})
}

func TestGotoLeavesItsStateBehind(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostSteps(node, "T.target", step("", replyWithInput))
	hostSteps(node, "T.source", step("", func(_ context.Context, f *textFlow, text string) (mats.Outcome, error) {
		return codegen.GotoOutcome(f.Stage, "T.target", f.State+text)
	}))
	f.start(node)
	f.wantReply(codegen.NewEndpointWithState[string, string](node, "T.source", "initial "), "x", "initial x")
}

func TestAttachmentsGoOneHop(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		binary := []byte{0, 0xff, '\n', '}'}
		hostFunc(node, "T.leaf", func(_ context.Context, s *mats.Stage, text string) (string, error) {
			if _, err := s.Attachment("first"); !errors.Is(err, mats.ErrNoAttachment) {
				return "", mats.Refuse(fmt.Errorf("an attachment went two hops: %w", err))
			}
			return "", s.Attach("part", append(must(s.Attachment("second")), text...))
		})
		top := hostSteps(node, "T.top",
			step("", func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
				if err := f.Attach("second", slices.Concat(must(f.Attachment("first")), must(f.Attachment("text")))); err != nil {
					return mats.Outcome{}, err
				}
				return gathering("Parts", "T.leaf")(ctx, f, text)
			}),
			codegen.GatherStep("Parts", func(_ noStages, _ context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
				outcome, _ := codegen.ReplyOutcome(f.Stage, "done")
				return outcome, errors.Join(f.Attach("last", must(f.Attachment("1/part"))), f.Attach("empty", nil))
			}))
		f.start(node)
		var got map[string][]byte
		f.wantReply(top, "x y", "done", mats.Attach("first", binary), mats.Attach("text", "é"), mats.ReplyAttachments(&got))
		if empty, there := got["empty"]; len(got) != 2 || !there || len(empty) != 0 || !bytes.Equal(got["last"], append(binary, "éy"...)) {
			f.Errorf("the reply's attachments are %q", got)
		}
	})
}

func TestPropertiesFollowTheFlowAndItsChildren(t *testing.T) {
	const tenant, hops = mats.Property[string]("tenant"), mats.Property[int]("hops")
	f := localFabric(t)
	node := f.node(func(c *mats.Config) { c.Version = "1.2.3" })
	describe := func(s *mats.Stage) string {
		name, _, _ := tenant.Get(s)
		count, set, err := hops.Get(s)
		_, _, mistyped := mats.Property[int]("tenant").Get(s)
		info := s.Info()
		return fmt.Sprintln(name, count, set, err, mistyped != nil, info.App, info.AppVersion, info.Initiator, info.Interactive)
	}
	child := hostTerminator(node, "T.child", func(ctx context.Context, s *mats.Stage, _ string) error { return note(ctx, s.Tx(), describe(s)) })
	hostFunc(node, "T.leaf", func(ctx context.Context, s *mats.Stage, _ string) (string, error) {
		return "", errors.Join(child.Send(ctx, ""), hops.Set(s, 7))
	})
	top := hostSteps(node, "T.top", step("", gathering("Back", "T.leaf")),
		codegen.GatherStep("Back", func(_ noStages, _ context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, describe(f.Stage))
		}))
	f.start(node)
	f.wantReply(top, "x", "acme 7 true <nil> true test 1.2.3 web.checkout true\n", tenant.With("acme"), mats.Initiator("web.checkout"), mats.Interactive())
	f.wantNotes("acme 0 false <nil> true test 1.2.3 T.leaf false\n")
}

func TestKeepTrace(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostFunc(node, "T.shout", shout)
	top := hostSteps(node, "T.top", step("", calling("Back", "T.shout")),
		step("Back", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			text := fmt.Sprint(f.Info().Path)
			for _, past := range f.Info().History {
				text += " " + string(past.Input)
			}
			return codegen.ReplyOutcome(f.Stage, text)
		}))
	f.start(node)
	f.wantReply(top, "x", "[T.top T.shout]")
	f.wantReply(top, "x", "[]", mats.KeepTrace(mats.TraceMinimal))
	f.wantReply(top, "x", `[T.top T.shout] "x" "x"`, mats.KeepTrace(mats.TraceFull))
	f.wantReply(top, strings.Repeat("x", 5000), "[T.top T.shout]  ", mats.KeepTrace(mats.TraceFull))
}

func TestInteractiveCutsTheLineAtEveryStage(t *testing.T) {
	onEachFabric(t, func(f *fabric) { wantLineCut(f) })
}

func TestInteractiveCutsTheLineOfNonPersistentFlows(t *testing.T) {
	onEachFabric(t, func(f *fabric) { wantLineCut(f, mats.NonPersistent()) })
}

// wantLineCut sends an interactive flow after a backlog, all with the given options.
func wantLineCut(f *fabric, options ...mats.SendOption) {
	// Each stage is held up by ordinary messages until the flow has been past.
	passed := make(chan struct{})
	defer close(passed)
	var before atomic.Int32
	slowly := func(next textStage) textStage {
		return func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
			if f.Info().Interactive {
				return next(ctx, f, text)
			}
			before.Add(1)
			select {
			case <-passed:
			case <-time.After(200 * time.Millisecond):
			}
			return codegen.ReplyOutcome(f.Stage, "")
		}
	}
	node := f.node()
	one := []mats.HostOption{mats.Concurrency(1)}
	codegen.HostStages(node, "T.leaf", noStages{}, one, step("", slowly(replyWithInput)))
	codegen.HostStages(node, "T.top", noStages{}, one, step("", slowly(calling("Back", "T.leaf"))), step("Back", replyWithInput))
	f.start(node)
	top, leaf := codegen.NewEndpoint[string, string](node, "T.top"), codegen.NewTerminator[string](node, "T.leaf")
	const backlog = 300
	f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) (err error) {
		for range backlog {
			err = errors.Join(err, top.Send(ctx, "", options...), leaf.Send(ctx, "", options...))
		}
		return err
	}))
	f.eventually("the backlog has arrived", func() bool { return f.count("mats_outbox") == 0 && before.Load() >= 2 })
	start := before.Load()
	f.wantReply(top, "x", "state x", append(options, mats.Interactive())...)
	if runs := before.Load() - start; runs > backlog/2 {
		f.Errorf("%d other stage runs came before the interactive flow's end", runs)
	}
}

func TestNonPersistentKeepsARecordOnlyOfWritesAndExpires(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		clock := &jumpingClock{}
		node := f.node(func(c *mats.Config) { c.Clock = clock })
		reader := hostFunc(node, "T.shout", shout)
		noter := hostNoter(node, "T.note", mats.Concurrency(1))
		slow := hostSteps(node, "T.slow",
			step("", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
				return codegen.AwaitOutcome(f.Stage, "Never", "key")
			}),
			codegen.AwaitStep("Never", func(noStages, context.Context, *textFlow, string) (mats.Outcome, error) { panic("never") }).Catch(replyWithFailure))
		f.start(node)
		fast := mats.NonPersistent()
		f.wantReply(reader, "x", "X", fast, mats.Interactive())
		if rows := f.count("mats_inbox") + f.count("mats_outbox"); rows != 0 {
			f.Errorf("a flow that only read left %d rows", rows)
		}

		for range 3 {
			f.check(noter.Send(f.ctx, "once", fast, mats.IdempotencyKey("k")))
		}
		f.check(slow.Send(f.ctx, "", fast, mats.TimeToLive(time.Hour)))
		f.eventually("it waits", func() bool { return f.count("mats_waits") == 1 })
		f.wantNotes("once")
		clock.jump(2 * time.Hour)
		f.wantNothingLeft()

		onTime := f.node()
		f.start(onTime)
		f.check(codegen.NewTerminator[string](onTime, "T.note").Send(f.ctx, "expired", fast))
		f.check(codegen.NewTerminator[string](onTime, "T.note").Send(f.ctx, "alive", fast, mats.TimeToLive(3*time.Hour)))
		f.wantNotes("once", "alive")
		f.wantError(noter.Send(f.ctx, "", mats.TimeToLive(time.Hour)), "add NonPersistent")
	})
}

func TestUntilSuccessful(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	stubborn := hostFunc(node, "T.stubborn", func(_ context.Context, s *mats.Stage, _ string) (string, error) {
		if s.Info().Attempt < 50 {
			return "", errors.New("not yet")
		}
		return "at last", nil
	}, mats.Retry(mats.RetryPolicy{Attempts: mats.UntilSuccessful, MaxDelay: time.Millisecond}))
	f.start(node)
	f.wantReply(stubborn, "", "at last")
}

func TestAttachmentOfAFailureOutlastsTheUndos(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostBooker(node, nil)
	saga := hostSteps(node, "T.saga", step("", gathering("Book", "T.book")),
		codegen.GatherStep("Book", func(_ noStages, _ context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
			return codegen.CallOutcome(f.Stage, "More", "T.book", "c")
		}).Undo("T.cancel"),
		step("More", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			outcome, _ := codegen.FailOutcome(f.Stage, &mats.Failure{Code: "no"})
			return outcome, f.Attach("why", []byte{0xff, 0})
		}).Undo("T.cancel"))
	f.start(node)
	var attached map[string][]byte
	f.wantReply(saga, "a b", "failed: no", mats.ReplyAttachments(&attached))
	if string(attached["why"]) != "\xff\x00" {
		t.Errorf("the caller got %q", attached)
	}
}
