package mats_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestTimersAreNeverEarlyAndSurviveARestart(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		host := func(node *mats.Node) mats.Endpoint[string, string] {
			return hostSteps(node, "T.nap",
				step("", func(_ context.Context, f *textFlow, delay string) (mats.Outcome, error) {
					f.State = delay
					return codegen.NextOutcome(f.Stage, "Wake", "woke after ", mats.After(must(time.ParseDuration(delay))))
				}),
				step("Wake", func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
					outcome, _ := codegen.ReplyOutcome(f.Stage, "")
					return outcome, note(ctx, f.Tx(), text+f.State)
				}))
		}
		first := f.node()
		nap := host(first)
		f.start(first)
		began := time.Now()
		must(nap.Call(f.ctx, "150ms", mats.After(100*time.Millisecond)))
		if took := time.Since(began); took < 248*time.Millisecond {
			f.Errorf("two timers of 250 ms together took %v", took)
		}
		f.check(nap.Send(f.ctx, "2000h"))
		f.check(nap.Send(f.ctx, "0s", mats.After(1000*time.Hour)))
		f.eventually("both timers are set", func() bool { return f.count("mats_inbox") == 3 && f.count("mats_outbox") == 2 })
		f.check(first.Stop(f.ctx))

		clock := &jumpingClock{}
		clock.jump(1500 * time.Hour)
		second := f.node(func(c *mats.Config) { c.Clock = clock })
		host(second)
		f.start(second)
		f.wantNotes("woke after 150ms", "woke after 0s")
		clock.jump(501 * time.Hour)
		f.wantNotes("woke after 150ms", "woke after 0s", "woke after 2000h")
	})
}

func TestTimerNeedsADatabase(t *testing.T) {
	f := localFabric(t)
	node := f.node(withoutStore)
	f.start(node)
	f.wantError(codegen.NewTerminator[string](node, "T.x").Send(f.ctx, "", mats.After(time.Second)), "needs a database")
}

func TestScheduleTicksOnceHoweverManyReplicas(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		started := make(chan error, 3)
		for range 3 {
			node := f.node()
			mats.Schedule(node, "T.tick", " * * * * * * ", "Asia/Kathmandu", func(ctx context.Context, s *mats.Stage, due time.Time) error {
				return note(ctx, s.Tx(), fmt.Sprint(due.Unix(), due.Format(" -07:00")))
			})
			go func() { started <- node.Start(f.ctx) }()
		}
		for range 3 {
			f.check(receive(f, started))
		}
		f.eventually("several ticks have run", func() bool { return f.count("notes") >= 5 })
		ticks := f.notes()
		if len(slices.Compact(slices.Clone(ticks))) != len(ticks) || ticks[0][11:] != "+05:45" {
			f.Errorf("the ticks were %q", ticks)
		}
	})
}

func in2030(clock *jumpingClock) func(*mats.Config) {
	clock.jump(time.Until(time.Date(2030, 1, 1, 0, 1, 0, 0, time.UTC)))
	return func(c *mats.Config) { c.Clock = clock }
}

func TestScheduleMistakes(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	tick := func(context.Context, *mats.Stage, time.Time) error { return nil }
	for i, c := range [][2]string{{"61 * * * *", "UTC"}, {"@daily", "Mars/Olympus"}, {"@daily", ""}, {"@every 5m", "UTC"}, {"0 0 30 2 *", "UTC"}, {"TZ=UTC", "UTC"}} {
		mats.Schedule(node, fmt.Sprint("T.s", i), c[0], c[1], tick)
	}
	f.wantError(node.Start(f.ctx), `"61 * * * *"`, `"Mars/Olympus" is not known`, `zone ""`, "each replica's own start", "names no time", "its own argument")
}
