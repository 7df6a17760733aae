package mats_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
			mats.GatherResultsStep("Book", func(_ noStages, _ context.Context, f *textFlow, results []mats.Result[string]) (mats.Outcome, error) {
				if !mended.Load() {
					return mats.Outcome{}, errors.New("a bug")
				}
				return mats.ReplyOutcome(f.Stage, f.State+results[0].Value+results[1].Failure.Code+results[2].Value)
			}).Timeout(time.Hour))
		f.start(node)
		f.check(gather.Request(f.ctx, "a bad c", mats.NewReplyTo[string]("T.note", "")))
		dead := f.wantDead("T.all", "error", "3", "a bug")
		for _, part := range []string{`"state":"state "`, `"stack":[{"to":"T.note"`, `"data":[{"data":"a#"},{"failure":`} {
			if !strings.Contains(string(dead.Body), part) {
				f.Errorf("the letter lacks %s: %s", part, dead.Body)
			}
		}
		f.wantNothingLeft()

		mended.Store(true)
		dead.To.Name = "T.all:Book"
		f.publish(dead, dead)
		f.wantNotes("booked a", "booked c", "state a#badc#")
	})
}

func TestGatherTooLargeForAMessageStaysParkedWhileItIsRetried(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostFunc(node, "T.large", func(_ context.Context, s *mats.Stage, text string) (string, error) {
		return text, s.Attach("file", make([]byte, 8<<20))
	})
	gather := hostSteps(node, "T.all", step("", gathering("Back", "T.large")),
		mats.GatherStep("Back", func(_ noStages, _ context.Context, f *textFlow, replies []string) (mats.Outcome, error) {
			if f.Info().Attempt == 1 {
				return mats.Outcome{}, errors.New("not yet")
			}
			return mats.ReplyOutcome(f.Stage, strings.Join(replies, "+"))
		}))
	f.start(node)
	f.wantReply(gather, "a b", "a+b")
	f.wantNothingLeft()
}

// hostReminder hosts T.approve, which calls remind at each timeout and awaits again.
func hostReminder(node *mats.Node, timeout time.Duration, remind func() error) mats.Endpoint[string, string] {
	await := func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
		return mats.AwaitOutcome(f.Stage, "Verdict", "key")
	}
	return hostSteps(node, "T.approve", step("", await),
		mats.AwaitStep("Verdict", func(_ noStages, ctx context.Context, f *textFlow, verdict string) (mats.Outcome, error) {
			outcome, _ := mats.ReplyOutcome(f.Stage, "")
			return outcome, note(ctx, f.Tx(), verdict)
		}).Catch(func(_ noStages, ctx context.Context, f *textFlow, _ *mats.Failure) (mats.Outcome, error) {
			if err := remind(); err != nil {
				return mats.Outcome{}, err
			}
			return await(ctx, f, "")
		}).Timeout(timeout))
}

func TestResumeWaitsForAStageThatAwaitsAgain(t *testing.T) {
	f := serverFabric(t)
	clock := &jumpingClock{}
	node := f.node(longLeases, func(c *mats.Config) { c.Clock = clock })
	reminding, release := make(chan struct{}), make(chan struct{})
	approve := hostReminder(node, time.Hour, sync.OnceValue(func() error { close(reminding); <-release; return nil }))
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
		node := f.node()
		approve := hostReminder(node, time.Millisecond, func() error { return errors.New("a bug") })
		f.start(node)
		f.check(approve.Send(f.ctx, ""))
		f.wantDead("T.approve", "error", "3", "a bug")
		if err := resume(f.ctx, node, "key", "yes"); !errors.Is(err, mats.ErrNotWaiting) {
			f.Errorf("the resume gave %v", err)
		}
		f.wantNothingLeft()
	})
}
