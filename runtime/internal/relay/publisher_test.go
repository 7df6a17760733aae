package relay

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func TestDeliverRetriesUntilTheBrokerHasEveryMessage(t *testing.T) {
	for _, failure := range []error{errAway, driver.ErrRefused, driver.ErrStuck} {
		withPublisher(t, func(r *rig) {
			r.broker.set("b", behaviour{err: failure})
			var delivered atomic.Int32
			r.publisher.Deliver([]driver.Message{to("a"), to("b")}, func() { delivered.Add(1) })
			if r.pass(time.Minute); delivered.Load() != 0 {
				r.Fatalf("it counts as delivered after %q", failure)
			}
			r.broker.set("b", behaviour{})
			if r.pass(5 * time.Second); delivered.Load() != 1 {
				r.Fatalf("it was reported delivered %d times", delivered.Load())
			}
			r.wantConfirmed("a", 1)
			r.wantConfirmed("b", 1)
		})
	}
}

func TestDeliveringNothingSucceedsAtOnce(t *testing.T) {
	withPublisher(t, func(r *rig) {
		delivered := false
		if r.publisher.Deliver(nil, func() { delivered = true }); !delivered {
			r.Error("it was not reported delivered")
		}
	})
}

func TestStopWaitsForConfirmsAndGivesUpRetries(t *testing.T) {
	withPublisher(t, func(r *rig) {
		r.broker.set("slow", behaviour{takes: 3 * time.Second})
		r.broker.set("failing", behaviour{err: errAway})
		var slow, failing bool
		r.publisher.Deliver([]driver.Message{to("slow")}, func() { slow = true })
		r.publisher.Deliver([]driver.Message{to("failing")}, func() { failing = true })
		if r.publisher.Stop(r.Context()); !slow || failing {
			r.Errorf("the slow message is delivered: %v; the failing one: %v", slow, failing)
		}
	})
}

func TestStopWaitsForBackgroundWorkUntilItsContextEnds(t *testing.T) {
	withPublisher(t, func(r *rig) {
		r.publisher.Background(func() { time.Sleep(time.Hour) })
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if r.publisher.Stop(ctx); time.Since(began) != time.Second {
			r.Errorf("Stop took %v", time.Since(began))
		}
	})
}

func TestWhichSendsAreRetried(t *testing.T) {
	send := func(r *rig, ctx context.Context) error { return r.publisher.Send(ctx, to("q")) }
	once := func(r *rig, ctx context.Context) error { return Publish(ctx, r.broker, to("q")) }
	forget := func(r *rig, _ context.Context) error { r.publisher.PublishAndForget(to("q")); return nil }
	for name, c := range map[string]struct {
		call    func(*rig, context.Context) error
		broker  behaviour
		want    error
		retried bool
	}{
		"Send":                          {send, behaviour{}, nil, false},
		"Send in an outage":             {send, behaviour{err: errAway}, context.DeadlineExceeded, true},
		"Send that is refused":          {send, behaviour{err: driver.ErrRefused}, driver.ErrRefused, false},
		"Publish in an outage":          {once, behaviour{err: errAway}, errAway, false},
		"Publish with no answer":        {once, behaviour{takes: 2 * time.Minute}, context.DeadlineExceeded, false},
		"PublishAndForget in an outage": {forget, behaviour{err: errAway}, nil, false},
	} {
		withPublisher(t, func(r *rig) {
			r.broker.set("q", c.broker)
			ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
			defer cancel()
			err := c.call(r, ctx)
			r.pass(time.Hour)
			if tried, _ := r.broker.counts("q"); !errors.Is(err, c.want) || tried == 0 || (tried > 1) != c.retried {
				r.Errorf("%s gave %v after %d attempts", name, err, tried)
			}
		})
	}
}

func TestADestinationIsStuckUntilItTakesAMessageOrIsLeftAlone(t *testing.T) {
	withPublisher(t, func(r *rig) {
		for _, queue := range []string{"b", "a", "away"} {
			r.broker.set(queue, behaviour{err: map[string]error{"b": driver.ErrStuck, "a": driver.ErrRefused, "away": errAway}[queue]})
			r.publisher.PublishAndForget(to(queue))
			r.pass(time.Second)
		}
		r.wantStuck("b a")
		r.broker.set("b", behaviour{})
		r.publisher.PublishAndForget(to("b"))
		r.pass(0)
		r.wantStuck("a")
		if r.logs.count("takes messages again") != 1 || r.logs.count("dependency=publishing error") != 1 {
			r.Errorf("the log is:\n%s", &r.logs.text)
		}

		r.pass(stuckFor)
		r.wantStuck("")
		r.broker.set("a", behaviour{takes: time.Second})
		r.publisher.PublishAndForget(to("a"))
		r.wantStuck("")
	})
}

func TestManyStuckDestinationsFillNeitherTheLogNorMemory(t *testing.T) {
	withPublisher(t, func(r *rig) {
		const rounds, perRound = 3, 100
		for i := range rounds * perRound {
			if i%perRound == 0 {
				r.pass(logInterval)
			}
			r.broker.set(strconv.Itoa(i), behaviour{err: driver.ErrStuck})
			r.publisher.PublishAndForget(to(strconv.Itoa(i)))
		}
		r.pass(0)
		if lines, known := r.logs.count("is stuck\" destination"), len(r.publisher.destinations.known); lines != rounds*linesPerInterval || known != perRound {
			r.Errorf("it logged %d lines, and remembers %d destinations", lines, known)
		}
	})
}
