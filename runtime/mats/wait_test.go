package mats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func replyWithInput(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
	return codegen.ReplyOutcome(f.Stage, f.State+input)
}

func replyWithFailure(_ noStages, _ context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
	return codegen.ReplyOutcome(f.Stage, f.State+"caught "+failure.Code)
}

// calling returns a stage that calls with its input.
func calling(name, callee string) textStage {
	return func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
		f.State = "state "
		return codegen.CallOutcome(f.Stage, name, callee, input)
	}
}

// gathering returns a stage that calls once for each part of its input.
func gathering(name, callee string) textStage {
	return func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
		f.State = "state "
		return codegen.GatherOutcome(f.Stage, name, callee, strings.Fields(input))
	}
}

// hostBooker hosts T.book, which fails for "bad" and waits for release for
// "slow", and T.cancel, which undoes it.
func hostBooker(node *mats.Node, release <-chan struct{}) {
	hostFunc(node, "T.book", func(ctx context.Context, s *mats.Stage, what string) (string, error) {
		switch {
		case strings.HasPrefix(what, "bad"):
			return "", &mats.Failure{Code: what}
		case what == "slow":
			<-release
		}
		return what + "#", note(ctx, s.Tx(), "booked "+what)
	})
	hostTerminator(node, "T.cancel", func(ctx context.Context, s *mats.Stage, booking string) error {
		if booking == "stuck#" {
			return &mats.Failure{Code: "cannot-cancel"}
		}
		return note(ctx, s.Tx(), "cancelled "+booking)
	})
}

func (f *fabric) wantReply(endpoint mats.Endpoint[string, string], request, want string, options ...mats.SendOption) {
	f.Helper()
	reply, err := endpoint.Call(f.ctx, request, options...)
	if err != nil {
		reply = "failed: " + err.Error()
	}
	if reply != want {
		f.Errorf("%.100q gave %.300q, want %.300q", request, reply, want)
	}
}

func (f *fabric) wantNothingLeft() {
	f.Helper()
	f.eventually("no wait or timer is left", func() bool {
		return f.count("mats_waits")+f.count("mats_wait_parts")+f.count("mats_outbox") == 0
	})
}

func TestTimeoutOrReplyButNeverBoth(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		release := make(chan struct{})
		hostBooker(node, release)
		patient := hostSteps(node, "T.patient", step("", calling("Book", "T.book")),
			step("Book", replyWithInput).Catch(replyWithFailure).Timeout(30*24*time.Hour).Undo("T.cancel"))
		hasty := hostSteps(node, "T.hasty", step("", calling("Book", "T.book")),
			step("Book", replyWithInput).Catch(replyWithFailure).Timeout(10*time.Millisecond).Undo("T.cancel"))
		f.start(node)

		f.wantReply(patient, "room", "state room#")
		f.wantReply(patient, "bad", "state caught bad")
		f.wantReply(hasty, "slow", "state caught timeout")
		close(release)
		f.wantNotes("booked room", "booked slow", "cancelled slow#")
		f.wantNothingLeft()
	})
}

func TestRaceOfTimeoutAndReplyHasOneWinner(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		var racer mats.Endpoint[string, string]
		var replicas errgroup.Group
		for range 2 {
			node := f.node()
			hostBooker(node, nil)
			finish := func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
				outcome, _ := codegen.ReplyOutcome(f.Stage, "")
				return outcome, note(ctx, f.Tx(), text)
			}
			racer = hostSteps(node, "T.race",
				step("", func(_ context.Context, f *textFlow, id string) (mats.Outcome, error) {
					f.State = id
					return codegen.CallOutcome(f.Stage, "Book", "T.book", id)
				}),
				step("Book", func(ctx context.Context, f *textFlow, _ string) (mats.Outcome, error) {
					return finish(ctx, f, "kept "+f.State)
				}).
					Catch(func(_ noStages, ctx context.Context, f *textFlow, _ *mats.Failure) (mats.Outcome, error) {
						return finish(ctx, f, "timed out "+f.State)
					}).Timeout(15*time.Millisecond).Undo("T.cancel"))
			replicas.Go(func() error { return node.Start(f.ctx) })
		}
		f.check(replicas.Wait())
		var want []string
		for _, id := range numbered(60) {
			must(racer.Call(f.ctx, id))
			want = append(want, "booked "+id, "kept "+id)
			if !slices.Contains(f.notes(), "kept "+id) {
				want = append(want[:len(want)-1], "timed out "+id, "cancelled "+id+"#")
			}
		}
		f.wantNothingLeft()
		f.wantNotes(want...)
	})
}

func TestGatherJoinsOnceInRequestOrder(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		hostFunc(node, "T.shout", shout)
		var failOnce atomic.Bool
		gather := hostSteps(node, "T.all", step("", gathering("Shout", "T.shout")),
			codegen.GatherStep("Shout", func(_ noStages, ctx context.Context, f *textFlow, replies []string) (mats.Outcome, error) {
				outcome, _ := codegen.ReplyOutcome(f.Stage, f.State+strings.Join(replies, " "))
				if !failOnce.Swap(true) {
					return outcome, errors.New("the join is retried like any stage")
				}
				return outcome, note(ctx, f.Tx(), fmt.Sprint("joined ", len(replies)))
			}))
		f.start(node)
		many := "x" + strings.Join(numbered(200), " x")
		for _, request := range []string{many, "", "one"} {
			f.wantReply(gather, request, "state "+strings.ToUpper(request))
		}
		f.wantNotes("joined 200", "joined 0", "joined 1")
		f.wantNothingLeft()
		f.check(gather.Send(f.ctx, strings.Repeat("x ", 10_001)))
		f.wantDead("T.all", "refused", "1", "10001 requests")
	})
}

func TestGatherWithFailures(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		release := make(chan struct{})
		hostBooker(node, release)
		describe := func(_ noStages, _ context.Context, f *textFlow, results []mats.Result[string]) (mats.Outcome, error) {
			for _, result := range results {
				if f.State += "|" + result.Value; result.Failure != nil {
					f.State += result.Failure.Code
				}
			}
			return codegen.ReplyOutcome(f.Stage, f.State)
		}
		strict := hostSteps(node, "T.strict", step("", gathering("Book", "T.book")),
			codegen.GatherStep("Book", func(noStages, context.Context, *textFlow, []string) (mats.Outcome, error) {
				return mats.Outcome{}, mats.Refuse(errors.New("must not run"))
			}).Undo("T.cancel"))
		clock := &jumpingClock{}
		timed := f.node(func(c *mats.Config) { c.Clock = clock })
		lenient := hostSteps(timed, "T.lenient", step("", gathering("Book", "T.book")),
			codegen.GatherResultsStep("Book", describe).Timeout(time.Hour).Undo("T.cancel"))
		f.start(node, timed)

		f.wantReply(strict, "a bad1 b bad2 c", "failed: bad1")
		undone := []string{"booked a", "booked b", "booked c", "cancelled a#", "cancelled b#", "cancelled c#"}
		if got := f.notes(); !slices.Equal(got, undone) {
			f.Errorf("when the failure arrived, the notes were %q", got)
		}

		replied := make(chan struct{})
		go func() {
			defer close(replied)
			f.wantReply(lenient, "d slow bad", "state |d#|timeout|bad")
		}()
		f.eventually("two branches have answered", func() bool { return f.count("mats_wait_parts") == 2 })
		clock.jump(time.Hour)
		receive(f, replied)
		close(release)
		f.wantNotes(append(undone, "booked d", "booked slow", "cancelled slow#")...)
		f.wantNothingLeft()
	})
}

// jumpingClock is real time, moved forward. The sweeper's next round sees a jump.
type jumpingClock struct{ offset atomic.Int64 }

func (c *jumpingClock) jump(d time.Duration) { c.offset.Add(int64(d)) }

func (c *jumpingClock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

func (c *jumpingClock) At(t time.Time, f func()) func() {
	timer := time.AfterFunc(t.Sub(c.Now()), f)
	return func() { timer.Stop() }
}

func TestUndosRunNewestFirstAndAFailedOneIsReported(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostBooker(node, nil)
	hostFunc(node, "T.tail", shout)
	saga := hostSteps(node, "T.saga",
		step("", func(_ context.Context, f *textFlow, plan string) (mats.Outcome, error) {
			f.State = plan
			return codegen.NextOutcome(f.Stage, "Book", "", mats.Direct())
		}),
		step("Book", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			var next string
			switch next, f.State, _ = strings.Cut(f.State, " "); {
			case next == "throw":
				return mats.Outcome{}, &mats.Failure{Code: next}
			case strings.HasPrefix(next, "goto"):
				return codegen.GotoOutcome(f.Stage, "T.tail", strings.TrimPrefix(next, "goto"))
			}
			return codegen.CallOutcome(f.Stage, "Book", "T.book", next)
		}).Undo("T.cancel"))
	f.start(node)

	for plan, want := range map[string][2]string{
		"a b c bad":     {"failed: bad", "booked a,booked b,booked c,cancelled c#,cancelled b#,cancelled a#"},
		"a b throw":     {"failed: throw", "booked a,booked b,cancelled b#,cancelled a#"},
		"a goto":        {"failed: empty: nothing to shout", "booked a,cancelled a#"},
		"a gotox":       {"X", "booked a"},
		"gotoy":         {"Y", ""},
		"a stuck b bad": {"failed: bad", "booked a,booked stuck,booked b,cancelled b#,cancelled a#"},
	} {
		f.wantReply(saga, plan, want[0])
		var notes []string
		f.check(f.store.DB().SelectContext(f.ctx, &notes, `SELECT note FROM notes ORDER BY rowid`))
		if got := strings.Join(notes, ","); got != want[1] {
			t.Errorf("%s: the notes are %s, want %s", plan, got, want[1])
		}
		must(f.store.DB().ExecContext(f.ctx, `DELETE FROM notes`))
	}
	report := f.wantDead("T.saga", "failure", "0", "the undo T.cancel failed: cannot-cancel")
	if !strings.HasSuffix(string(report.Body), `"data":"stuck#"}`) {
		t.Errorf("the report does not say what was left undone: %s", report.Body)
	}
	report.To.Name = report.Headers["mats-stage"]
	f.publish(report)
	f.wantDead("T.saga", "undecodable", "1", "no flow left to continue")
}

func hostApproval(node *mats.Node, timeout time.Duration) mats.Endpoint[string, string] {
	finish := func(ctx context.Context, f *textFlow, how string) (mats.Outcome, error) {
		outcome, _ := codegen.ReplyOutcome(f.Stage, "")
		return outcome, note(ctx, f.Tx(), f.State+" "+how)
	}
	return hostSteps(node, "T.approve",
		step("", func(_ context.Context, f *textFlow, key string) (mats.Outcome, error) {
			f.State = key
			return codegen.AwaitOutcome(f.Stage, "Verdict", key)
		}),
		codegen.AwaitStep("Verdict", func(_ noStages, ctx context.Context, f *textFlow, verdict string) (mats.Outcome, error) {
			return finish(ctx, f, verdict)
		}).Catch(func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
			return finish(ctx, f, failure.Code)
		}).Timeout(timeout))
}

func resume(ctx context.Context, node *mats.Node, key, verdict string, options ...mats.SendOption) error {
	return codegen.Resume(ctx, node, "T.approve", "Verdict", key, verdict, options)
}

func TestFirstResumeWinsOnAnotherReplicaAfterARestart(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		first := f.node()
		approve := hostApproval(first, 24*time.Hour)
		f.start(first)
		f.sendAll(approve, "raced", "in tx", "forgotten")
		f.eventually("all three wait", func() bool { return f.count("mats_waits") == 3 })
		f.check(approve.Send(f.ctx, "raced"))
		f.wantDead("T.approve", "error", "3", "another flow is already waiting")
		f.check(first.Stop(f.ctx))

		clock := &jumpingClock{}
		node := f.node(func(c *mats.Config) { c.Clock = clock })
		approve = hostApproval(node, 24*time.Hour)
		f.start(node)
		var wins atomic.Int64
		var racers errgroup.Group
		for range 8 {
			racers.Go(func() error {
				err := resume(f.ctx, node, "raced", "yes")
				if err == nil {
					wins.Add(1)
				} else if errors.Is(err, mats.ErrNotWaiting) {
					return nil
				}
				return err
			})
		}
		if f.check(racers.Wait()); wins.Load() != 1 {
			f.Errorf("%d resumes won", wins.Load())
		}

		// None of these may use up the wait.
		f.wantError(resume(f.ctx, node, "in tx", "bad \xff"), "UTF-8")
		f.wantError(resume(f.ctx, node, "in tx", "no", mats.Interactive()), "has its settings already")
		f.wantError(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			_ = resume(ctx, node, "in tx", "no", mats.Attach("huge", make([]byte, 16<<20)))
			return nil
		}), "a Resume failed half way")
		rolledBack := must(f.store.DB().BeginTxx(f.ctx, nil))
		f.check(errors.Join(resume(f.ctx, node, "in tx", "no", mats.InTx(rolledBack)), rolledBack.Rollback()))

		f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			if err := resume(ctx, node, "unknown", "no"); !errors.Is(err, mats.ErrNotWaiting) {
				return fmt.Errorf("an unknown key gave %w", err)
			}
			return resume(ctx, node, "in tx", "yes")
		}))
		f.wantNotes("raced yes", "in tx yes")

		// The key is free again, and the first use's timer has no hold on it.
		clock.jump(12 * time.Hour)
		f.check(approve.Send(f.ctx, "raced"))
		f.eventually("it waits again", func() bool { return f.count("mats_waits") == 2 })
		clock.jump(13 * time.Hour)
		f.wantNotes("raced yes", "in tx yes", "forgotten timeout")
		if err := resume(f.ctx, node, "forgotten", "yes"); !errors.Is(err, mats.ErrNotWaiting) {
			f.Errorf("a resume after the timeout gave %v", err)
		}
		f.check(resume(f.ctx, node, "raced", "again"))
		f.wantNotes("raced yes", "in tx yes", "forgotten timeout", "raced again")
		f.wantNothingLeft()
	})
}

func TestWaitsCannotBeHostedWithoutAnInbox(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	codegen.HostStages(node, "T.loose", noStages{}, []mats.HostOption{mats.AtLeastOnce()}, step("Back", replyWithInput).Timeout(time.Second))
	f.wantError(node.Start(f.ctx), "cannot be hosted AtLeastOnce")
}

func TestRecursionThroughWaitsCountsTowardTheDepthLimit(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	endless := hostSteps(node, "T.endless", step("", calling("Back", "T.endless")), step("Back", replyWithInput).Timeout(time.Hour))
	f.start(node)
	f.check(endless.Send(f.ctx, ""))
	f.wantDead("T.endless", "refused", "1", "deeper than 64")
}

func TestNonPersistentFlowThatOwesAnUndoDoesNotExpire(t *testing.T) {
	f := localFabric(t)
	clock := &jumpingClock{}
	node := f.node(func(c *mats.Config) { c.Clock = clock })
	release := make(chan struct{})
	hostBooker(node, release)
	saga := hostSteps(node, "T.saga", step("", gathering("Book", "T.book")),
		codegen.GatherStep("Book", func(noStages, context.Context, *textFlow, []string) (mats.Outcome, error) { panic("never") }).Undo("T.cancel"))
	f.start(node)
	f.check(saga.Send(f.ctx, "a slow bad", mats.NonPersistent()))
	f.eventually("two branches have answered", func() bool { return f.count("mats_wait_parts") == 2 })
	clock.jump(time.Hour)
	close(release)
	f.wantDead("T.saga", "failure", "0", "bad")
	f.wantNotes("booked a", "cancelled a#", "booked slow", "cancelled slow#")
}

func TestReplyThatCameInTimeOutlivesItsTimeout(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		clock := &jumpingClock{}
		node := f.node(func(c *mats.Config) { c.Clock = clock })
		noter := hostNoter(node, "T.note")
		hostBooker(node, nil)
		var mended atomic.Bool
		saga := hostSteps(node, "T.saga", step("", calling("Book", "T.book")),
			step("Book", func(ctx context.Context, f *textFlow, booking string) (mats.Outcome, error) {
				if !mended.Load() {
					return mats.Outcome{}, mats.Refuse(errors.New("a bug"))
				}
				return replyWithInput(ctx, f, booking)
			}).Catch(replyWithFailure).Timeout(time.Hour).Undo("T.cancel"))
		f.start(node)
		f.check(saga.Request(f.ctx, "room", codegen.NewReplyTo[string]("T.note", "")))
		dead := f.wantDead("T.saga", "refused", "1", "a bug")
		f.check(noter.Send(f.ctx, "later", mats.After(2*time.Hour)))
		clock.jump(3 * time.Hour)
		f.wantNotes("booked room", "later")

		mended.Store(true)
		dead.To.Name = "T.saga:Book"
		f.publish(dead)
		f.wantNotes("booked room", "later", "state room#")
		f.wantNothingLeft()
	})
}

func TestResumeIsTakenBackAtASavepoint(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		approve := hostApproval(node, time.Hour)
		f.start(node)
		f.check(approve.Send(f.ctx, "key"))
		f.eventually("it waits", func() bool { return f.count("mats_waits") == 1 })
		f.check(node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
			must(tx.ExecContext(ctx, `SAVEPOINT attempt`))
			f.check(resume(ctx, node, "key", "taken back"))
			must(tx.ExecContext(ctx, `ROLLBACK TO SAVEPOINT attempt`))
			return nil
		}))
		f.check(resume(f.ctx, node, "key", "meant"))
		f.wantNotes("key meant")
		f.wantNothingLeft()
	})
}
