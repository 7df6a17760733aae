package mats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// completions returns what the node completes, as a channel.
func completions(node *mats.Node) <-chan *mats.Completion {
	all := make(chan *mats.Completion, 1000)
	node.Intercept(mats.Interceptor{Complete: func(_ context.Context, c *mats.Completion) { all <- c }})
	return all
}

// wantCompletions takes the next ones, in any order, and returns them by summary.
func (f *fabric) wantCompletions(all <-chan *mats.Completion, want ...string) map[string]*mats.Completion {
	f.Helper()
	var got []string
	bySummary := map[string]*mats.Completion{}
	for len(got) < len(want) {
		c := receive(f, all)
		summary := strings.TrimSpace(c.Stage+string(c.Initiation.Kind)+" "+c.Initiation.To) + " " + string(c.Verdict)
		for _, m := range c.Sent {
			summary += fmt.Sprintf(" >%s %s", m.Route, m.To)
		}
		if c.Stage != "" && c.Verdict == mats.Aborted && !slices.Contains(want, summary) {
			continue // a slow machine has made the sweeper repeat a message
		}
		got, bySummary[summary] = append(got, summary), c
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.Fatalf("completions are %q, want %q", got, want)
	}
	return bySummary
}

func TestInterceptorsNestAndPassTheirContextOn(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	type trail struct{}
	var mu sync.Mutex
	var events []string
	record := func(ctx context.Context, event string) {
		mu.Lock()
		defer mu.Unlock()
		events = append(events, fmt.Sprint(event, "/", ctx.Value(trail{})))
	}
	done := completions(node)
	for _, name := range []string{"a", "b"} {
		node.Intercept(mats.Interceptor{
			Receive: func(ctx context.Context, _ *mats.Message) (context.Context, error) {
				record(ctx, name+" receives")
				return context.WithValue(ctx, trail{}, name), nil
			},
			Handle: func(ctx context.Context, _ *mats.Stage, next func(context.Context) error) error {
				defer record(ctx, name+" has handled")
				return next(context.WithValue(ctx, trail{}, "in "+name))
			},
			Send: func(ctx context.Context, m *mats.Message) error {
				if m.From == "T.work" {
					record(ctx, name+" sends")
				}
				return nil
			},
			Complete: func(ctx context.Context, c *mats.Completion) {
				if c.Stage != "" {
					record(ctx, name+" completes")
				}
			},
		})
	}
	work := hostFunc(node, "T.work", func(ctx context.Context, _ *mats.Stage, text string) (string, error) {
		record(ctx, "stage")
		return text, nil
	})
	f.start(node)
	f.wantReply(work, "x", "x")
	f.wantCompletions(done, "call T.work succeeded >stage T.work", "T.work succeeded >caller test")
	want := []string{
		"a receives/<nil>", "b receives/a", "stage/in b", "b has handled/in a", "a has handled/b",
		"a sends/b", "b sends/b", "b completes/b", "a completes/b",
	}
	if !slices.Equal(events, want) {
		t.Errorf("events are %q, want %q", events, want)
	}
}

func TestCompletionsTellEveryVerdict(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(longLeases)
		done := completions(node)
		work := hostFunc(node, "T.work", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
			defer s.Time("all")()
			s.Measure("rows", 1)
			s.Measure("rows", 2)
			switch text {
			case "error":
				return "", errors.Join(codegen.NewTerminator[string](node, "T.never").Send(ctx, ""), errors.New("broken"))
			case "failure":
				return "", &mats.Failure{Code: "no"}
			}
			return text, note(ctx, s.Tx(), text)
		}, quickRetry)
		f.start(node)

		f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			return work.Send(ctx, "fine", mats.TraceID("t1"), mats.IdempotencyKey("k"))
		}))
		c := f.wantCompletions(done, "transact succeeded >stage T.work", "T.work succeeded")["T.work succeeded"]
		if m := c.Received; m.From != "test" || m.TraceID != "t1" || m.Size < len(m.Data()) || string(m.Data()) != `"fine"` || m.Info().Attempt != 1 {
			f.Errorf("received %+v", m)
		}
		if len(c.Measurements) != 2 || c.Measurements[0] != (mats.Measurement{Name: "rows", Value: 3}) || !c.Measurements[1].Timed {
			f.Errorf("measured %+v", c.Measurements)
		}
		if c.Queue <= 0 || c.Handler <= 0 || c.Commit <= 0 || c.Total < c.Handler+c.Commit+c.Publish {
			f.Errorf("the timings do not add up: %+v", c)
		}

		f.check(work.Send(f.ctx, "repeat", mats.IdempotencyKey("k")))
		f.wantCompletions(done, "send T.work succeeded >stage T.work", "T.work aborted")

		f.wantReply(work, "failure", "failed: no")
		f.wantCompletions(done, "call T.work failed >stage T.work", "T.work failed >caller test")

		f.check(work.Send(f.ctx, "failure", mats.After(time.Millisecond)))
		f.wantCompletions(done, "send T.work succeeded >stage T.work", "T.work failed >dead-letters T.work")

		f.check(work.Send(f.ctx, "error"))
		c = f.wantCompletions(done, "send T.work succeeded >stage T.work", "T.work retried", "T.work retried", "T.work dead-lettered")["T.work dead-lettered"]
		if f.wantError(c.Err, "broken"); c.Attempt != 3 {
			f.Errorf("the last attempt was number %d", c.Attempt)
		}

		f.publish(driver.Message{To: driver.Queue{Name: "T.work"}, Body: []byte("junk")})
		f.wantCompletions(done, "T.work dead-lettered")

		f.wantError(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			return errors.Join(work.Send(ctx, "never"), errors.New("second thoughts"))
		}), "second thoughts")
		f.wantCompletions(done, "transact aborted")
	})
}

func TestEachRunOfABatchCompletesOnce(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	var mu sync.Mutex
	open, verdicts := 0, map[mats.Verdict]int{}
	node.Intercept(mats.Interceptor{
		Receive: func(ctx context.Context, _ *mats.Message) (context.Context, error) {
			mu.Lock()
			defer mu.Unlock()
			open++
			return ctx, nil
		},
		Complete: func(_ context.Context, c *mats.Completion) {
			mu.Lock()
			defer mu.Unlock()
			open--
			verdicts[c.Verdict]++
		},
	})
	hostTerminator(node, "T.work", func(ctx context.Context, s *mats.Stage, text string) error {
		if text == "first" { // so that the others wait together
			f.eventually("a batch is waiting", func() bool { return node.Describe().Stages[0].Waiting == 3 })
		}
		if text == "bad" {
			return mats.Refuse(errors.New(text))
		}
		return note(ctx, s.Tx(), text)
	}, mats.Batch(10))
	client := f.node()
	f.start(node, client)
	work := codegen.NewTerminator[string](client, "T.work")
	f.check(work.Send(f.ctx, "first"))
	f.eventually("the first has begun", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return open == 1
	})
	for _, text := range []string{"a", "bad", "b"} {
		f.check(work.Send(f.ctx, text))
	}
	f.wantNotes("first", "a", "b")
	f.check(node.Stop(f.ctx))
	if open != 0 || verdicts[mats.Succeeded] != 3 || verdicts[mats.DeadLettered] != 1 || verdicts[mats.Aborted] != 2 {
		t.Errorf("%d runs are open, and the verdicts are %v", open, verdicts)
	}
}

func TestInterceptorsAddPropertiesAndRefuse(t *testing.T) {
	const tenant = mats.Property[string]("tenant")
	f := localFabric(t)
	node := f.node(longLeases)
	is := func(m *mats.Message, text string) bool { return string(m.Data()) == `"`+text+`"` }
	node.Intercept(mats.Interceptor{
		Initiate: func(ctx context.Context, i mats.Initiation) (context.Context, error) {
			if i.To == "T.secret" {
				return nil, errors.New("not from here")
			}
			return ctx, nil
		},
		Send: func(_ context.Context, m *mats.Message) error {
			if is(m, "unsent") {
				panic("no sending")
			}
			return tenant.Set(m, "north")
		},
		Receive: func(ctx context.Context, m *mats.Message) (context.Context, error) {
			switch {
			case is(m, "denied"):
				return ctx, &mats.Failure{Code: "denied"}
			case is(m, "panic"):
				panic("no receiving")
			}
			return ctx, tenant.Set(m, must3(tenant.Get(m))+"-east")
		},
		Handle: func(ctx context.Context, s *mats.Stage, next func(context.Context) error) error {
			if s.TraceID() != "skip" {
				_ = next(ctx)
				_ = next(ctx)
			}
			return nil
		},
		Complete: func(context.Context, *mats.Completion) { panic("no completing") },
	})
	work := hostFunc(node, "T.work", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
		if err := note(ctx, s.Tx(), text); err != nil || text == "error" {
			return "", errors.New("swallowed")
		}
		return must3(tenant.Get(s)), nil
	}, quickRetry)
	f.start(node)

	f.wantReply(work, "fine", "north-east")
	f.wantReply(work, "denied", "failed: denied")
	f.wantError(codegen.NewTerminator[string](node, "T.secret").Send(f.ctx, ""), "not from here")
	f.wantError(work.Send(f.ctx, "unsent"), "no sending")
	f.check(work.Send(f.ctx, "panic"))
	f.wantDead("T.work", "panic", "3", "no receiving")
	f.check(work.Send(f.ctx, "error"))
	f.wantDead("T.work", "error", "3", "swallowed")
	f.check(work.Send(f.ctx, "", mats.TraceID("skip")))
	f.wantDead("T.work", "refused", "1", "neither called next")
	f.wantNotes("fine")
	if !strings.Contains(f.logs.String(), "no completing") {
		t.Error("the panic in Complete was not logged")
	}
}

func TestReceiveSeesEachReplyOfAGather(t *testing.T) {
	const seen = mats.Property[bool]("seen")
	f := localFabric(t)
	node := f.node()
	node.Intercept(mats.Interceptor{Receive: func(ctx context.Context, m *mats.Message) (context.Context, error) {
		switch string(m.Data()) {
		case `"DENIED"`:
			return ctx, &mats.Failure{Code: "denied"}
		case `"MARKED"`:
			return ctx, seen.Set(m, true)
		}
		return ctx, nil
	}})
	hostFunc(node, "T.shout", shout)
	gather := hostSteps(node, "T.gather", step("", gathering("Back", "T.shout")),
		codegen.GatherStep("Back", func(_ noStages, _ context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, fmt.Sprint(must3(seen.Get(f))))
		}))
	f.start(node)
	f.wantReply(gather, "a marked b", "true")
	f.check(gather.Send(f.ctx, "denied a b"))
	f.wantDead("T.gather", "refused", "1", "one reply of a gather: denied")
}

func TestSlowCompleteHoldsTheStageBack(t *testing.T) {
	f := localFabric(t)
	node, other := f.node(), f.node()
	completing, release := make(chan struct{}, 100), make(chan struct{})
	defer close(release)
	node.Intercept(mats.Interceptor{Complete: func(context.Context, *mats.Completion) {
		completing <- struct{}{}
		<-release
	}})
	hostNoter(node, "T.work", mats.Concurrency(1))
	f.start(node, other)
	for range 100 {
		f.check(codegen.NewTerminator[string](other, "T.work").Send(f.ctx, ""))
	}
	receive(f, completing)
	f.eventually("its first window is used up", func() bool { return f.count("notes") >= 3 })
	f.take("T.work", 60) // its windows together hold less than the rest
}

func TestValueThatDoesNotDecodeStaysOutOfTheLog(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	codegen.HostTerminator(node, "T.when", func(context.Context, *mats.Stage, time.Time) error { return nil }, nil)
	f.start(node)
	f.check(codegen.NewTerminator[string](node, "T.when").Send(f.ctx, "secret"))
	f.wantDead("T.when", "undecodable", "1", "secret")
	if logs := f.logs.String(); strings.Contains(logs, "secret") || !strings.Contains(logs, "does not fit") {
		t.Errorf("the log is %s", logs)
	}
}

func must3[T any](value T, _ bool, err error) T { return must(value, err) }
