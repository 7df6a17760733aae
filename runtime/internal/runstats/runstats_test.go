package runstats

import (
	"testing"
	"time"
)

func at(seconds time.Duration) time.Time { return time.Unix(1000, 0).Add(seconds * time.Second) }

func TestOldRunsAreForgotten(t *testing.T) {
	r := New(at(0))
	r.Count(at(1), Counts{Retried: 2}, 0)
	r.Count(at(12), Counts{Succeeded: 3}, time.Second)
	r.Count(at(13), Counts{Failed: 1}, 5*time.Second)
	want := func(now, period time.Duration, counts Counts) {
		t.Helper()
		if got := r.Snapshot(at(now)); got != (Snapshot{Counts: counts, Period: period * time.Second, Usual: 2 * time.Second}) {
			t.Errorf("at %d s: %+v, want %+v in %d s", now, got, counts, period)
		}
	}
	want(29, 29, Counts{Succeeded: 3, Failed: 1, Retried: 2})
	want(30, 25, Counts{Succeeded: 3, Failed: 1})
	r.Count(at(31), Counts{DeadLettered: 1}, 0) // in the place of the first
	want(32, 27, Counts{Succeeded: 3, Failed: 1, DeadLettered: 1})
	want(3600, 25, Counts{})
}

func TestLongestIsTheOldestUnfinishedWork(t *testing.T) {
	r := New(at(0))
	first, second := r.Begin(at(1)), r.Begin(at(2))
	r.End(first)
	third := r.Begin(at(7))
	for _, c := range []struct {
		work    int
		longest time.Duration
	}{{second, 8 * time.Second}, {third, 3 * time.Second}} {
		if got := r.Snapshot(at(10)).Longest; got != c.longest {
			t.Errorf("the longest is %v, want %v", got, c.longest)
		}
		r.End(c.work)
	}
	if got := r.Snapshot(at(10)).Longest; got != 0 {
		t.Errorf("with no work, the longest is %v", got)
	}
}

func TestRunAllocatesNothing(t *testing.T) {
	r := New(at(0))
	if n := testing.AllocsPerRun(100, func() {
		work := r.Begin(at(1))
		r.Count(at(2), Counts{Succeeded: 1}, time.Second)
		r.End(work)
	}); n > 0 {
		t.Errorf("a run made %v allocations", n)
	}
}

func BenchmarkRun(b *testing.B) {
	r := New(time.Now())
	for b.Loop() {
		work := r.Begin(time.Now())
		r.Count(time.Now(), Counts{Succeeded: 1}, time.Second)
		r.End(work)
	}
}
