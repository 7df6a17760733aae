package ratelimit

import (
	"cmp"
	"slices"
	"time"
)

// maxEntries keeps a record small, however many runs a window holds.
const maxEntries = 64

// A record is what the replicas know of one stage's recent runs.
type record struct {
	// Runs have begun, each no later than its entry's time. The oldest come first.
	Runs []entry `json:"runs,omitempty"`
	// Leases are the permits that each replica may use until the entry's time.
	Leases map[string]entry `json:"leases,omitempty"`
}

// An entry is a number of runs or permits, and a time in Unix milliseconds.
type entry struct {
	Count int   `json:"n"`
	At    int64 `json:"t"`
}

// expire drops the runs that are a window old. It takes a lease that has run out
// as used at its last moment, since its replica may have died before it could tell.
func (r *record) expire(now time.Time, window time.Duration) {
	if r.Leases == nil {
		r.Leases = map[string]entry{}
	}
	for replica, lease := range r.Leases {
		if lease.At < now.UnixMilli() {
			delete(r.Leases, replica)
			r.addRuns(lease, window)
		}
	}
	r.Runs = slices.DeleteFunc(r.Runs, func(e entry) bool { return !e.expiry(window).After(now) })
}

// addRuns merges runs that are close in time, under the later of their times.
func (r *record) addRuns(runs entry, window time.Duration) {
	if runs.Count == 0 {
		return
	}
	width := window.Milliseconds()/maxEntries + 1
	i, found := slices.BinarySearchFunc(r.Runs, runs, func(a, b entry) int { return cmp.Compare(a.At/width, b.At/width) })
	if found {
		r.Runs[i] = entry{r.Runs[i].Count + runs.Count, max(r.Runs[i].At, runs.At)}
	} else {
		r.Runs = slices.Insert(r.Runs, i, runs)
	}
}

// total is how much of the limit is taken.
func (r *record) total() (n int) {
	for _, runs := range r.Runs {
		n += runs.Count
	}
	for _, lease := range r.Leases {
		n += lease.Count
	}
	return n
}

func (e entry) expiry(window time.Duration) time.Time { return time.UnixMilli(e.At).Add(window) }
