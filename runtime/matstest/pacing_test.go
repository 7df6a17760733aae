package matstest_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/testdata/golden/travel/trip"
)

func TestRateLimitGoesByTheFabricsClock(t *testing.T) {
	for _, c := range []struct {
		n         int
		per, step time.Duration
		batch     int
	}{
		{5, time.Second, 1100 * time.Millisecond, 1},
		{5, time.Second, 1100 * time.Millisecond, 4},
		{60, time.Hour, time.Hour + 5*time.Second, 1},
	} {
		f := matstest.New(t)
		var runs atomic.Int64
		var node *mats.Node
		for range 2 {
			node = f.Node("shop")
			codegen.HostTerminator(node, "Shop.paced", func(context.Context, *mats.Stage, int) error {
				runs.Add(1)
				return nil
			}, []mats.HostOption{mats.RateLimit(c.n, c.per), mats.Batch(c.batch)})
		}
		f.Start()
		for i := range 2*c.n + 2 {
			if err := codegen.NewTerminator[int](node, "Shop.paced").Send(t.Context(), i); err != nil {
				t.Fatal(err)
			}
		}
		var got []int
		for _, d := range []time.Duration{0, c.per, c.step - c.per, c.step} {
			f.Advance(d)
			got = append(got, int(runs.Load()))
		}
		if want := []int{c.n, c.n, 2 * c.n, 2*c.n + 2}; !slices.Equal(got, want) {
			t.Errorf("%+v: the runs so far were %v, want %v", c, got, want)
		}
	}
}

func TestPausesAreExactAndRetryAfterWaitsForTheClock(t *testing.T) {
	for firstPause, options := range map[time.Duration][]matstest.Option{0: nil, time.Second: {matstest.RetryDelays()}} {
		f := matstest.New(t, options...)
		node, began := f.Node("shop"), f.Now()
		ran := make(chan time.Duration, 10)
		codegen.HostFunc(node, "Shop.later", func(_ context.Context, s *mats.Stage, _ int) (int, error) {
			switch ran <- f.Now().Sub(began); len(ran) {
			case 1:
				return 0, errors.New("not yet")
			case 2:
				return 0, mats.RetryAfter(time.Minute, nil)
			}
			return s.Info().Attempt, nil
		}, nil)
		flow := matstest.Request(f, codegen.NewEndpoint[int, int](node, "Shop.later"), 0)
		f.Advance(time.Hour)
		attempt, err := flow.Reply()
		if got := []time.Duration{<-ran, <-ran, <-ran}; attempt != 2 || err != nil || !slices.Equal(got, []time.Duration{0, firstPause, firstPause + time.Minute}) {
			t.Errorf("it ran at %v, and ended in attempt %d with %v", got, attempt, err)
		}
	}
}

func TestStageAloneReportsRetryAfterAsItsError(t *testing.T) {
	busy := errors.New("busy")
	r := run(t, func(context.Context, *trip.BookFlow, int) (mats.Outcome, error) {
		return mats.Outcome{}, mats.RetryAfter(time.Minute, busy)
	}, 0)
	if r.Outcome.Kind != matstest.Errs || !errors.Is(r.Err, busy) {
		t.Errorf("got %+v with %v", r.Outcome, r.Err)
	}
}
