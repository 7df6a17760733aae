package crash

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// counts is a database whose answers can get lost.
type counts struct {
	mu          sync.Mutex
	runs        map[driver.InboxKey]int
	lostAnswers int
}

func (c *counts) Runs(_ context.Context, key driver.InboxKey) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.runs[key], nil
}

func (c *counts) AddRuns(_ context.Context, key driver.InboxKey, delta int, _ time.Time) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs[key] += delta; c.runs[key] == 0 {
		delete(c.runs, key)
	}
	if c.lostAnswers > 0 {
		c.lostAnswers--
		return 0, errors.New("connection lost")
	}
	return c.runs[key], nil
}

func (c *counts) snapshot() map[driver.InboxKey]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.runs)
}

type wallClock struct{ driver.Clock }

func (wallClock) Now() time.Time { return time.Now() }

func newRecorded(runs map[driver.InboxKey]int) (*Recorded, *counts) {
	c := &counts{runs: map[driver.InboxKey]int{}}
	maps.Copy(c.runs, runs)
	return &Recorded{
		Isolation: NewIsolation(), Counts: c, Clock: wallClock{}, Go: func(f func()) { f() },
		Database: outage.NewTracker(slog.New(slog.DiscardHandler), "database"),
	}, c
}

// A delivery is a message, with what the broker knows of it.
type delivery struct {
	Message
	lost, givenBack atomic.Bool
}

func deliver(body string, returns int) *delivery {
	d := &delivery{Message: Message{Stage: "T.x", Attempts: 6}}
	d.Body, d.Returns = []byte(body), returns
	d.Ack, d.GiveBack, d.Lost = func() {}, func() { d.givenBack.Store(true) }, d.lost.Load
	return d
}

func unfinished(runs map[string]int) map[driver.InboxKey]int {
	byKey := map[driver.InboxKey]int{}
	for body, n := range runs {
		byKey[keysOf(deliver(body, 0).Message).unfinished] = n
	}
	return byKey
}

// A heldRun is a stage that runs until it is released.
type heldRun struct {
	running atomic.Bool
	done    chan struct{}
}

func hold(ctx context.Context, d Detector, m *delivery) *heldRun {
	h := &heldRun{done: make(chan struct{})}
	go d.Guard(ctx, m.Message, func(run *Run) {
		run.Execute(func() {
			h.running.Store(true)
			<-h.done
		})
	})
	synctest.Wait()
	return h
}

func (h *heldRun) release() {
	close(h.done)
	synctest.Wait()
}

func wantRunning(t *testing.T, want bool, runs ...*heldRun) {
	t.Helper()
	for i, h := range runs {
		if h.running.Load() != want {
			t.Fatalf("run %d has begun: %v, want %v", i, !want, want)
		}
	}
}

func TestReturnsAloneRaiseNoSuspicion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, c := newRecorded(nil)
		a, b := hold(t.Context(), d, deliver("a", 1000)), hold(t.Context(), d, deliver("b", 1000))
		wantRunning(t, true, a, b)
		if got := c.snapshot(); !maps.Equal(got, unfinished(map[string]int{"a": 1, "b": 1})) {
			t.Errorf("while they run, the record is %v", got)
		}
		a.release()
		b.release()
		if got := c.snapshot(); len(got) > 0 {
			t.Errorf("afterwards, the record is %v", got)
		}
	})
}

func TestSuspectsTakeTurnsBesideOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, c := newRecorded(unfinished(map[string]int{"a": 1, "b": 1}))
		a, b, other := hold(t.Context(), d, deliver("a", 2)), hold(t.Context(), d, deliver("b", 2)), hold(t.Context(), d, deliver("c", 2))
		wantRunning(t, true, a, other)
		wantRunning(t, false, b)
		if got := c.snapshot(); !maps.Equal(got, unfinished(map[string]int{"a": 2, "b": 1, "c": 1})) {
			t.Errorf("a crash now would leave %v", got)
		}
		a.release()
		wantRunning(t, true, b)
		b.release()
		other.release()
	})
}

func TestSecondUnfinishedRunMeansAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, _ := newRecorded(unfinished(map[string]int{"suspect": 2}))
		before, suspect := hold(t.Context(), d, deliver("before", 1)), hold(t.Context(), d, deliver("suspect", 3))
		wantRunning(t, false, suspect)
		before.release()
		after := hold(t.Context(), d, deliver("after", 1))
		wantRunning(t, true, suspect)
		wantRunning(t, false, after)
		suspect.release()
		wantRunning(t, true, after)
		after.release()
	})
}

func TestWaitingSuspectIsGivenBackUnrecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		past := unfinished(map[string]int{"suspect": 2})
		d, c := newRecorded(past)
		ctx, pause := context.WithCancel(t.Context())
		m := deliver("suspect", 3)
		before, suspect := hold(ctx, d, deliver("before", 1)), hold(ctx, d, m)
		pause()
		synctest.Wait()
		after := hold(t.Context(), d, deliver("after", 1))
		wantRunning(t, true, after)
		before.release()
		after.release()
		if wantRunning(t, false, suspect); !m.givenBack.Load() || !maps.Equal(c.snapshot(), past) {
			t.Errorf("given back: %v, with the record %v", m.givenBack.Load(), c.snapshot())
		}
	})
}

func TestKillerIsJudgedByItsPolicy(t *testing.T) {
	for attempts, wantDeaths := range map[int]int{1: 3, 2: 3, 4: 5, 6: 7, 1 << 30: 7} {
		// live returns the record as a death in the middle of the run would leave it.
		live := func(past map[driver.InboxKey]int, returns int) (verdict Run, left map[driver.InboxKey]int) {
			d, c := newRecorded(past)
			m := deliver("killer", returns)
			m.Attempts = attempts
			d.Guard(t.Context(), m.Message, func(run *Run) { verdict, left = *run, c.snapshot() })
			return verdict, left
		}
		deaths := 0
		verdict, left := live(nil, 1)
		for ; verdict.Crashes == 0; verdict, left = live(left, 1+deaths) {
			deaths++
		}
		if deaths != wantDeaths || verdict.Undecoded || verdict.level != alone {
			t.Errorf("with %d attempts: %+v after %d recorded deaths, want %d", attempts, verdict, deaths, wantDeaths)
		}
		if verdict, _ = live(left, 2+deaths); verdict.Crashes == 0 || !verdict.Undecoded {
			t.Errorf("with %d attempts, a death while dead-lettering gave %+v", attempts, verdict)
		}
	}
}

func TestDeadLetterStartsAfresh(t *testing.T) {
	d, c := newRecorded(unfinished(map[string]int{"killer": 7}))
	d.Guard(t.Context(), deliver("killer", 8).Message, func(run *Run) { run.Ack() })
	if got := c.snapshot(); len(got) > 0 {
		t.Errorf("the record is %v", got)
	}
}

func TestRunThatTheBrokerGaveUpOnIsNoCrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, c := newRecorded(nil)
		m := deliver("slow", 1)
		first := hold(t.Context(), d, m)
		m.lost.Store(true)
		second := hold(t.Context(), d, deliver("slow", 2))
		time.Sleep(2 * lossInterval)
		if wantRunning(t, false, second); len(c.snapshot()) > 0 {
			t.Errorf("another replica would find %v", c.snapshot())
		}
		first.release()
		wantRunning(t, true, second)
		second.release()
	})
}

func TestOverrunsEndInADeadLetterAndIsolateNothing(t *testing.T) {
	d, _ := newRecorded(nil)
	runs := 0
	for crashes := 0; crashes == 0; runs++ {
		d.Guard(t.Context(), deliver("slow", 1+runs).Message, func(run *Run) {
			if crashes = run.Crashes; run.level != besideAll {
				t.Errorf("run %d is isolated", runs)
			}
			run.Overran()
		})
	}
	if runs != 7 {
		t.Errorf("it was judged at delivery %d, want 7", runs)
	}
}

func TestLostAnswerRecordsOneRun(t *testing.T) {
	d, c := newRecorded(nil)
	c.lostAnswers = 1
	var during map[driver.InboxKey]int
	d.Guard(t.Context(), deliver("a", 1).Message, func(*Run) { during = c.snapshot() })
	if !maps.Equal(during, unfinished(map[string]int{"a": 1})) || len(c.snapshot()) > 0 {
		t.Errorf("the record was %v, and then %v", during, c.snapshot())
	}
}

func TestWithoutADatabaseOnlyManyReturnsIsolate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := Unrecorded{Isolation: NewIsolation(), Go: func(f func()) { go f() }}
		a, b := hold(t.Context(), d, deliver("a", suspectReturns-1)), hold(t.Context(), d, deliver("b", suspectReturns-1))
		suspect := hold(t.Context(), d, deliver("c", suspectReturns))
		time.Sleep(2 * maxJitter)
		wantRunning(t, true, a, b)
		wantRunning(t, false, suspect)
		a.release()
		b.release()
		wantRunning(t, true, suspect)
		suspect.release()
	})
}
