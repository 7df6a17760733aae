// Package runstats keeps what an operator needs to know of a stage's runs: how the
// recent ones ended, and how long the present ones have taken. It is always on, so it
// allocates nothing for a run.
package runstats

import (
	"cmp"
	"sync"
	"time"
)

// A run counts as recent for up to half a minute.
const bucketTime, buckets = 5 * time.Second, 6

// Counts says how runs ended.
type Counts struct{ Succeeded, Failed, Retried, DeadLettered int }

func (c *Counts) add(more Counts) {
	c.Succeeded += more.Succeeded
	c.Failed += more.Failed
	c.Retried += more.Retried
	c.DeadLettered += more.DeadLettered
}

// A Snapshot is a recorder's figures at one time.
type Snapshot struct {
	// Counts cover the latest Period.
	Counts
	Period time.Duration
	// Longest is how long the oldest unfinished work has taken so far, and Usual a moving
	// average of the runs that committed.
	Longest, Usual time.Duration
}

// A Recorder belongs to one stage. It is safe for concurrent use.
type Recorder struct {
	created time.Time

	mu sync.Mutex
	// began holds the unfinished work, by its number.
	began  map[int]time.Time
	begun  int
	usual  time.Duration
	recent [buckets]bucket
}

// A bucket counts the runs that ended in the nth bucketTime of a recorder's life.
type bucket struct {
	n int
	Counts
}

// New returns a recorder whose figures start now.
func New(now time.Time) *Recorder { return &Recorder{created: now, began: map[int]time.Time{}} }

// Begin notes that a worker has taken up some work, and returns what to give to End.
func (r *Recorder) Begin(now time.Time) (work int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begun++
	r.began[r.begun] = now
	return r.begun
}

// End notes that the worker is free again.
func (r *Recorder) End(work int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.began, work)
}

// Count adds runs that have just ended. took is zero unless they committed.
func (r *Recorder) Count(now time.Time, ended Counts, took time.Duration) {
	n := r.bucketAt(now)
	r.mu.Lock()
	defer r.mu.Unlock()
	b := &r.recent[n%buckets]
	if b.n < n {
		*b = bucket{n: n}
	}
	b.add(ended)
	if took > 0 {
		r.usual = (3*cmp.Or(r.usual, took) + took) / 4
	}
}

// Snapshot returns the figures as of now.
func (r *Recorder) Snapshot(now time.Time) Snapshot {
	first := max(0, r.bucketAt(now)-buckets+1)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Snapshot{Period: now.Sub(r.created) - time.Duration(first)*bucketTime, Usual: r.usual}
	for _, b := range r.recent {
		if b.n >= first {
			s.add(b.Counts)
		}
	}
	for _, began := range r.began {
		s.Longest = max(s.Longest, now.Sub(began))
	}
	return s
}

func (r *Recorder) bucketAt(now time.Time) int { return int(now.Sub(r.created) / bucketTime) }
