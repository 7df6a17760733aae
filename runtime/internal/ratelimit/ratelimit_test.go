package ratelimit

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// slowSettings take a millisecond to answer, and lose the answer to every nth write.
type slowSettings struct {
	mu              sync.Mutex
	values          map[string]string
	writes, longest int
	loseEvery       int
}

func (s *slowSettings) Settings(context.Context, string, string) (map[string]string, error) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.values), nil
}

func (s *slowSettings) SwapSetting(_ context.Context, _, name, from, to string) (bool, error) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values[name] != from {
		return false, nil
	}
	s.values, s.writes, s.longest = map[string]string{name: to}, s.writes+1, max(s.longest, len(to))
	if s.loseEvery > 0 && s.writes%s.loseEvery == 0 {
		return false, driver.ErrUnavailable
	}
	return true, nil
}

type skewedClock time.Duration

// RealClock is for the benchmark, which is in another package because it needs a store.
const RealClock = skewedClock(0)

func (c skewedClock) Now() time.Time { return time.Now().Add(time.Duration(c)) }

func (c skewedClock) At(t time.Time, f func()) func() {
	timer := time.AfterFunc(t.Sub(c.Now()), f)
	return func() { timer.Stop() }
}

func newConfig(t *testing.T, limit Limit, s *slowSettings) Config {
	return Config{
		Limit: limit, Settings: s, Clock: skewedClock(0), Life: t.Context(), Suspend: func(bool) {},
		Database: outage.NewTracker(slog.New(slog.DiscardHandler), "database"),
	}
}

// drain returns when each of so many runs began, on three replicas with different clocks.
func drain(t *testing.T, limit Limit, s *slowSettings, runs int) (began []time.Time) {
	var mu sync.Mutex
	var taken atomic.Int64
	var workers sync.WaitGroup
	for replica := range 3 {
		config := newConfig(t, limit, s)
		config.Clock = skewedClock(time.Duration(replica) * 30 * time.Millisecond)
		l := New(config)
		for range 8 {
			workers.Go(func() {
				for int(taken.Add(1)) <= runs {
					for l.Reserve(t.Context(), 1) == 0 || !l.Use(true) {
						t.Log("a permit ran out")
					}
					mu.Lock()
					began = append(began, time.Now())
					mu.Unlock()
				}
			})
		}
	}
	workers.Wait()
	time.Sleep(leaseTime)
	slices.SortFunc(began, time.Time.Compare)
	return began
}

func TestNoWindowHoldsMoreThanTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		Limit
		runs, loseEvery, maxWrites int
		within                     time.Duration
	}{
		"5 a second":      {Limit{5, time.Second}, 200, 0, 400, 45 * time.Second},
		"100 an hour":     {Limit{100, time.Hour}, 500, 0, 500, 4*time.Hour + time.Minute},
		"10,000 a second": {Limit{10_000, time.Second}, 50_000, 0, 1000, 5 * time.Second},
		"lost answers":    {Limit{5, time.Second}, 50, 3, 500, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &slowSettings{loseEvery: c.loseEvery}
				began := drain(t, c.Limit, s, c.runs)
				for i := c.Runs; i < len(began); i++ {
					if span := began[i].Sub(began[i-c.Runs]); span <= c.Per {
						t.Fatalf("%d runs began within %v", c.Runs+1, span)
					}
				}
				s.mu.Lock()
				defer s.mu.Unlock()
				if took := began[c.runs-1].Sub(began[0]); took > c.within || s.writes > c.maxWrites || s.longest > 3000 {
					t.Errorf("it took %v by the fake clock, and %d writes of up to %d bytes", took, s.writes, s.longest)
				}
			})
		})
	}
}

func TestUnusedPermitGoesToAnotherReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newConfig(t, Limit{1, time.Hour}, &slowSettings{})
		a, b, began := New(config), New(config), time.Now()
		a.Reserve(t.Context(), 1)
		a.Release()
		if b.Reserve(t.Context(), 1); !b.Use(true) || time.Since(began) > leaseTime {
			t.Errorf("the permit came after %v, or could not be used", time.Since(began))
		}
		if a.Use(false) {
			t.Error("it was used twice")
		}
	})
}

func TestLeaseOfADeadReplicaCountsAsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newConfig(t, Limit{1, time.Minute}, &slowSettings{})
		survivor, began := New(config), time.Now()
		life, kill := context.WithCancel(t.Context())
		config.Life = life
		dead := New(config)
		dead.Reserve(life, 1)
		kill()
		survivor.Reserve(t.Context(), 1)
		if took := time.Since(began); took < time.Minute+leaseTime || took > 2*time.Minute {
			t.Errorf("the permit came after %v", took)
		}
		if dead.Use(true) {
			t.Error("a lease was used after its end")
		}
	})
}

func TestLongWaitSuspendsTheStageUntilAPermitIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var suspended atomic.Bool
		working, interrupt := context.WithCancel(t.Context())
		config := newConfig(t, Limit{1, time.Hour}, &slowSettings{})
		config.Suspend = func(on bool) {
			suspended.Store(on)
			interrupt()
		}
		l := New(config)
		l.Reserve(working, 1)
		l.Use(true)
		if got := l.Reserve(working, 1); got != 0 {
			t.Fatalf("got %d permits", got)
		}
		if time.Sleep(time.Hour); !suspended.Load() {
			t.Error("the stage was let go early")
		}
		if time.Sleep(time.Minute); suspended.Load() {
			t.Error("the stage is still suspended")
		}
	})
}
