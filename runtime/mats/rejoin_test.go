package mats_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestReplyThatHasWonKeepsItsWinWhenItsStageRollsBack(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		clock := &jumpingClock{}
		node := f.node(func(c *mats.Config) { c.Clock = clock })
		hostFunc(node, "T.shout", shout)
		noter := hostNoter(node, "T.note")
		running, release := make(chan struct{}), make(chan struct{})
		announce := sync.OnceFunc(func() { close(running) })
		timed := hostSteps(node, "T.timed", step("", calling("Back", "T.shout")),
			step("Back", func(context.Context, *textFlow, string) (mats.Outcome, error) {
				announce()
				<-release
				return mats.Outcome{}, &mats.Failure{Code: "its-own"}
			}).Timeout(time.Hour))
		f.start(node)
		var calling sync.WaitGroup
		calling.Go(func() { f.wantReply(timed, "x", "failed: its-own") })
		receive(f, running)

		// The stage holds no lock, and the timeout passes without effect.
		f.check(noter.Send(f.ctx, "later", mats.After(2*time.Hour)))
		clock.jump(3 * time.Hour)
		f.wantNotes("later")
		close(release)
		calling.Wait()
		f.wantNothingLeft()
	})
}

func TestTimeoutThatHasWonKeepsItsWinWhileItsStageRuns(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		release, undone := make(chan struct{}), make(chan struct{})
		hostBooker(node, release)
		letReply := sync.OnceFunc(func() { close(release) })
		timed := hostSteps(node, "T.timed", step("", calling("Book", "T.book")),
			step("Book", replyWithInput).Timeout(time.Millisecond).Undo("T.cancel").
				Catch(func(_ noStages, _ context.Context, _ *textFlow, failure *mats.Failure) (mats.Outcome, error) {
					letReply()
					<-undone
					return mats.Outcome{}, &mats.Failure{Code: failure.Code}
				}))
		f.start(node)
		var calling sync.WaitGroup
		calling.Go(func() { f.wantReply(timed, "slow", "failed: timeout") })
		f.wantNotes("booked slow", "cancelled slow#")
		close(undone)
		calling.Wait()
		f.wantNothingLeft()
	})
}

func TestStageAfterAWaitCanSetItsIsolationLevel(t *testing.T) {
	f := serverFabric(t)
	node := f.node()
	hostFunc(node, "T.shout", shout)
	timed := hostSteps(node, "T.timed", step("", calling("Back", "T.shout")),
		step("Back", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if _, err := f.Tx().ExecContext(ctx, `SET TRANSACTION ISOLATION LEVEL SERIALIZABLE`); err != nil {
				return mats.Outcome{}, &mats.Failure{Code: err.Error()}
			}
			return replyWithInput(ctx, f, input)
		}).Timeout(time.Hour))
	f.start(node)
	f.wantReply(timed, "x", "state X")
}

func TestDeadLetterTakesItsFlowOutOfTheWait(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		hostBooker(node, nil)
		hostNoter(node, "T.note")
		var mended atomic.Bool
		gather := hostSteps(node, "T.all", step("", gathering("Book", "T.book")),
			codegen.GatherResultsStep("Book", func(_ noStages, _ context.Context, f *textFlow, results []mats.Result[string]) (mats.Outcome, error) {
				if !mended.Load() {
					return mats.Outcome{}, errors.New("a bug")
				}
				return codegen.ReplyOutcome(f.Stage, f.State+results[0].Value+results[1].Failure.Code+results[2].Value)
			}).Timeout(time.Hour))
		f.start(node)
		f.check(gather.Request(f.ctx, "a bad c", codegen.NewReplyTo[string]("T.note", "")))
		dead := f.wantDead("T.all", "error", "3", "a bug")
		for _, part := range []string{`{"v":2,`, `"state":"state "`, `"stack":[{"to":"T.note"`, `"data":[{"data":"a#"},{"failure":`} {
			if !strings.Contains(string(dead.Body), part) {
				f.Errorf("the letter lacks %s: %s", part, dead.Body)
			}
		}
		if !strings.Contains(f.logs.String(), "messageId="+dead.ID) {
			f.Errorf("the log does not name the letter %s", dead.ID)
		}
		f.wantNothingLeft()

		mended.Store(true)
		dead.To.Name = "T.all:Book"
		f.publish(dead, dead)
		f.wantNotes("booked a", "booked c", "state a#badc#")
	})
}

func TestGatherTooLargeForADeadLetterStaysParked(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostFunc(node, "T.large", func(_ context.Context, s *mats.Stage, text string) (string, error) {
		return text, s.Attach("file", make([]byte, 8<<20))
	})
	hostNoter(node, "T.note")
	var mended atomic.Bool
	gather := hostSteps(node, "T.all", step("", gathering("Back", "T.large")),
		codegen.GatherStep("Back", func(_ noStages, _ context.Context, f *textFlow, replies []string) (mats.Outcome, error) {
			if !mended.Load() {
				return mats.Outcome{}, mats.Refuse(errors.New("a bug"))
			}
			return codegen.ReplyOutcome(f.Stage, strings.Join(replies, "+"))
		}))
	f.start(node)
	f.check(gather.Request(f.ctx, "a b", codegen.NewReplyTo[string]("T.note", "")))
	dead := f.wantDead("T.all", "refused", "1", "a bug")
	mended.Store(true)
	dead.To.Name = "T.all:Back"
	f.publish(dead)
	f.wantNotes("a+b")
	f.wantNothingLeft()
}

// reminderSteps call remind at each hour's timeout, and await again.
func reminderSteps(remind func() error) []textStep {
	await := func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
		return codegen.AwaitOutcome(f.Stage, "Verdict", "key")
	}
	return []textStep{
		step("", await),
		codegen.AwaitStep("Verdict", func(_ noStages, ctx context.Context, f *textFlow, verdict string) (mats.Outcome, error) {
			outcome, _ := codegen.ReplyOutcome(f.Stage, "")
			return outcome, note(ctx, f.Tx(), verdict)
		}).Catch(func(_ noStages, ctx context.Context, f *textFlow, _ *mats.Failure) (mats.Outcome, error) {
			if err := remind(); err != nil {
				return mats.Outcome{}, err
			}
			return await(ctx, f, "")
		}).Timeout(time.Hour),
	}
}

func TestResumeWaitsForAStageThatAwaitsAgain(t *testing.T) {
	f := serverFabric(t)
	clock := &jumpingClock{}
	node := f.node(longLeases, func(c *mats.Config) { c.Clock = clock })
	reminding, release := make(chan struct{}), make(chan struct{})
	approve := hostSteps(node, "T.approve", reminderSteps(sync.OnceValue(func() error { close(reminding); <-release; return nil }))...)
	f.start(node)
	f.check(approve.Send(f.ctx, ""))
	f.eventually("it waits", func() bool { return f.count("mats_waits") == 1 })
	clock.jump(time.Hour)
	receive(f, reminding)
	resumed := make(chan error, 1)
	go func() { resumed <- resume(f.ctx, node, "key", "yes") }()
	f.eventually("the resume waits for the row", func() bool {
		return f.count("pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") > 0
	})
	close(release)
	f.check(receive(f, resumed))
	f.wantNotes("yes")
}

func TestKeyHasTimedOutThoughItsStageFails(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		clock := &jumpingClock{}
		node := f.node(func(c *mats.Config) { c.Clock = clock })
		codegen.HostStages(node, "T.approve", noStages{}, []mats.HostOption{mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: time.Hour, MaxDelay: time.Hour})},
			reminderSteps(func() error { return errors.New("a bug") })...)
		f.start(node)
		// It expires while it is parked, and its timeout is retried all the same.
		f.check(codegen.NewTerminator[string](node, "T.approve").Send(f.ctx, "", mats.NonPersistent(), mats.TimeToLive(30*time.Minute)))
		f.eventually("it waits", func() bool { return f.count("mats_waits") == 1 })
		clock.jump(time.Hour)
		f.eventually("a retry is due", func() bool { return strings.Contains(f.logs.String(), "will retry") })
		if err := resume(f.ctx, node, "key", "yes"); !errors.Is(err, mats.ErrNotWaiting) {
			f.Errorf("the resume gave %v", err)
		}
		clock.jump(2 * time.Hour)
		f.wantDead("T.approve", "error", "2", "a bug")
		f.eventually("the key is free", func() bool { return f.count("mats_waits") == 0 })
	})
}

func TestReplicaWithoutAnInboxRecordsTheEndOfAWait(t *testing.T) {
	f := localFabric(t)
	timed := f.node()
	top := hostSteps(timed, "T.top", step("", calling("Back", "T.shout")), step("Back", replyWithInput).Timeout(time.Hour))
	f.start(timed)
	f.check(top.Send(f.ctx, "x"))
	f.eventually("it waits", func() bool { return f.count("mats_waits") == 1 })
	f.check(timed.Stop(f.ctx))

	loose := f.node()
	codegen.HostStages(loose, "T.top", noStages{}, []mats.HostOption{mats.AtLeastOnce()}, step("Back", replyWithInput))
	hostFunc(loose, "T.shout", shout, mats.AtLeastOnce())
	f.start(loose)
	f.wantNothingLeft()
	if keys := f.count("mats_inbox"); keys != 2 {
		t.Errorf("the inbox has %d keys", keys)
	}
}

func TestStageDoesNotTakeAGatherForACallOrACallForAGather(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostFunc(node, "T.shout", shout)
	many := hostSteps(node, "T.many", step("", gathering("Back", "T.shout")), step("Back", replyWithInput))
	one := hostSteps(node, "T.one", step("", calling("Back", "T.shout")),
		codegen.GatherStep("Back", func(noStages, context.Context, *textFlow, []string) (mats.Outcome, error) { panic("never") }))
	f.start(node)
	f.check(errors.Join(many.Send(f.ctx, "a b"), one.Send(f.ctx, "a")))
	f.wantDead("T.many", "undecodable", "1", "does not gather")
	f.wantDead("T.one", "undecodable", "1", "a single answer")
}
