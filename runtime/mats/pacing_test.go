package mats_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestRateLimitHoldsOverReplicasAndRetries(t *testing.T) {
	for name, option := range map[string]mats.HostOption{"alone": mats.Batch(1), "batched": mats.Batch(10)} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(f *fabric) {
				const limit, per = 4, 300 * time.Millisecond
				// However slow the machine, no more can have run than the periods since the start allow.
				var began atomic.Pointer[time.Time]
				var runs atomic.Int64
				var client mats.Terminator[string]
				nodes := []*mats.Node{f.node(), f.node()}
				for _, node := range nodes {
					client = hostTerminator(node, "T.paced", func(ctx context.Context, s *mats.Stage, text string) error {
						if n, took := runs.Add(1), time.Since(*began.Load()); n > limit*int64(1+took/per) {
							f.Errorf("run %d began after %v", n, took)
						}
						if text == "13" && s.Info().Attempt == 1 {
							return errors.New("not yet")
						}
						return note(ctx, s.Tx(), text)
					}, mats.RateLimit(limit, per), quickRetry, option)
					f.start(node)
					f.check(node.Pause(f.ctx, "T.paced"))
				}
				began.Store(new(time.Now()))
				var want []string
				for i := range 16 {
					want = append(want, fmt.Sprint(i))
					f.check(client.Send(f.ctx, want[i]))
				}
				for _, node := range nodes {
					f.check(node.Resume(f.ctx, "T.paced"))
				}
				f.wantNotes(want...)
			})
		})
	}
}

func TestBacklogOfARateLimitStaysWithTheBrokerAndOutlastsARestart(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		for restarted := range 2 {
			node := f.node()
			noter := hostNoter(node, "T.paced", mats.RateLimit(3, time.Hour))
			f.start(node)
			for range 20 {
				f.check(noter.Send(f.ctx, "x"))
			}
			f.wantNotes("x", "x", "x")
			f.eventually("the stage shows as limited", func() bool { return node.Describe().Stages[0].Runs.RateLimited })
			if node.Describe().Stages[0].Paused || node.Health() != nil {
				f.Errorf("the stage shows as paused, or its health is %v", node.Health())
			}
			// The node holds none of them. Taken sooner, they might all be gone before one had to wait.
			f.take("T.paced", 17+3*restarted)
			f.check(node.Stop(f.ctx))
			f.wantNotes("x", "x", "x")
		}
	})
}

func TestRateLimitKeepsTheOrderOfASingleActiveStage(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node, got := f.node(), make(chan string, 20)
		client := hostTerminator(node, "T.paced", func(_ context.Context, _ *mats.Stage, text string) error {
			got <- text
			return nil
		}, mats.RateLimit(10, 5*time.Second), mats.SingleActive(), mats.Concurrency(1))
		f.start(node)
		for i := range cap(got) {
			f.check(client.Send(f.ctx, fmt.Sprint(i)))
		}
		for i := range cap(got) {
			if text := receive(f, got); text != fmt.Sprint(i) {
				f.Errorf("message %s came as number %d", text, i)
			}
		}
	})
}

func TestRequestsThatWaitForTheirKeyUseNoPermit(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		client := hostKeyed(node, "T.keyed", firstWord, []mats.HostOption{mats.RateLimit(2, time.Hour)},
			step("", func(ctx context.Context, fl *textFlow, input string) (mats.Outcome, error) {
				if strings.HasPrefix(input, "a") {
					return mats.Outcome{}, mats.RetryAfter(time.Hour, nil)
				}
				return noteAndReply(ctx, fl, input)
			}))
		f.start(node)
		before := time.Now().Truncate(time.Second)
		for range 6 {
			f.check(client.Send(f.ctx, "a"))
		}
		if due := f.awaitStatus(node, "T.keyed", "a", mats.Retrying, 5).Due; due.Before(before.Add(time.Hour)) || time.Until(due) > time.Hour {
			f.Errorf("the postponed flow is due at %v", due)
		}
		f.check(client.Send(f.ctx, "b"))
		f.wantNotes("b")
	})
}

func TestRateLimitIsChecked(t *testing.T) {
	f := localFabric(t)
	node := f.node(withoutStore)
	hostNoter(node, "T.alone", mats.AtLeastOnce(), mats.RateLimit(1, time.Second))
	hostNoter(node, "T.none", mats.AtLeastOnce(), mats.RateLimit(0, time.Second))
	hostNoter(node, "T.never", mats.AtLeastOnce(), mats.RateLimit(1, 0))
	f.wantError(node.Start(f.ctx), "T.alone: RateLimit counts the runs of all replicas, and so needs a database", "RateLimit(0, 1s)", "RateLimit(1, 0s)")
}

func TestRetryAfterRollsBackAndUsesNoAttempt(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node(longLeases)
		verdicts := make(chan mats.Verdict, 10)
		node.Intercept(mats.Interceptor{Complete: func(_ context.Context, c *mats.Completion) {
			if c.Stage != "" {
				verdicts <- c.Verdict
			}
		}})
		var runs atomic.Int32
		client := hostTerminator(node, "T.later", func(ctx context.Context, s *mats.Stage, _ string) error {
			run := runs.Add(1)
			if err := note(ctx, s.Tx(), fmt.Sprintf("run %d, attempt %d", run, s.Info().Attempt)); err != nil || run == 3 {
				return err
			}
			return fmt.Errorf("charge: %w", mats.RetryAfter(-time.Second, &mats.Failure{Code: "busy"}))
		}, mats.Retry(mats.RetryPolicy{Attempts: 1}))
		f.start(node)
		f.check(client.Send(f.ctx, ""))
		f.wantNotes("run 3, attempt 1")
		got := []mats.Verdict{receive(f, verdicts), receive(f, verdicts), receive(f, verdicts)}
		if slices.Sort(got); !slices.Equal(got, []mats.Verdict{mats.Postponed, mats.Postponed, mats.Succeeded}) {
			f.Errorf("the verdicts are %v", got)
		}
		if strings.Contains(f.logs.String(), "charge") {
			f.Error("the reason was logged above the level Debug")
		}
	})
}

func TestRetryAfterIsRoundedUpWithoutADatabase(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(withoutStore, func(c *mats.Config) {
			c.Logger = slog.New(slog.NewTextHandler(&f.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
		})
		var again atomic.Bool
		ran := make(chan time.Time, 2)
		client := hostTerminator(node, "T.later", func(context.Context, *mats.Stage, string) error {
			if ran <- time.Now(); again.Swap(true) {
				return nil
			}
			return mats.RetryAfter(1100*time.Millisecond, nil)
		}, mats.AtLeastOnce(), mats.Retry(mats.RetryPolicy{Attempts: 1}))
		f.start(node)
		f.check(client.Send(f.ctx, ""))
		first := receive(f, ran)
		if pause := receive(f, ran).Sub(first); pause < 1100*time.Millisecond {
			f.Errorf("it ran again after %v", pause)
		}
		f.eventually("the rounded pause is logged", func() bool { return strings.Contains(f.logs.String(), "delay=2s") })
	})
}

func TestDirectMoveWaitsForTheLimitOfItsStage(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	codegen.HostStages(node, "T.loop", noStages{}, []mats.HostOption{mats.RateLimit(3, time.Hour)},
		step("", func(_ context.Context, fl *textFlow, input string) (mats.Outcome, error) {
			return codegen.NextOutcome(fl.Stage, "Again", input, mats.Direct())
		}),
		step("Again", func(ctx context.Context, fl *textFlow, input string) (mats.Outcome, error) {
			outcome, _ := codegen.NextOutcome(fl.Stage, "Again", input+"x", mats.Direct())
			return outcome, note(ctx, fl.Tx(), input)
		}))
	f.start(node)
	f.check(codegen.NewEndpoint[string, string](node, "T.loop").Send(f.ctx, "x"))
	f.wantNotes("x", "xx", "xxx")
	f.take("T.loop:Again", 1)
}
