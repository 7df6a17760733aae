package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/internal/chaos/checker"
)

// A report is the result of a run.
type report struct {
	checker.Result
	dead   int            // dead letters and orphans
	faults map[string]int // by kind
	// seen counts the committed runs that show the rarer features at work.
	seen        struct{ joins, timeouts, undos, resumes, timers, events int }
	load, drain time.Duration
	// problems are whatever else fails the run.
	problems []string
}

func (r *report) note(err error) {
	if err != nil {
		r.problems = append(r.problems, err.Error())
	}
}

func (r *report) audit(books checker.Books) {
	r.Result = checker.Check(books.Entries)
	counters := map[string]*int{
		"Bank.split:Holds": &r.seen.joins, "Clearing.release": &r.seen.undos, "Bank.split:Finish": &r.seen.timers, "Clearing.auditor": &r.seen.events,
	}
	for _, e := range books.Entries {
		if counter := counters[e.Stage]; counter != nil {
			*counter++
		}
		if e.Outcome == "timeout" {
			r.seen.timeouts++
		} else if e.Stage == "Bank.split:Verdict" {
			r.seen.resumes++
		}
	}
	if r.Flows == 0 {
		r.problems = append(r.problems, "no flow was started")
	}
	if books.Total != 0 || books.Misstated > 0 || r.Unbalanced > 0 {
		r.note(fmt.Errorf("money is not conserved: the total is off by %d, %d flows do not balance, and %d accounts disagree with their entries",
			books.Total, r.Unbalanced, books.Misstated))
	}
}

func (r *report) passed() bool {
	return r.Lost+r.Duplicated+r.Forked+r.dead+len(r.problems) == 0
}

func (r *report) String() string {
	var b strings.Builder
	faults := 0
	for _, name := range slices.Sorted(maps.Keys(r.faults)) {
		fmt.Fprintf(&b, "%5d %s\n", r.faults[name], name)
		faults += r.faults[name]
	}
	fmt.Fprintf(&b, "%.0f s of load and %.0f s to drain: %.0f flows a second, %.1f stages a flow\n",
		r.load.Seconds(), r.drain.Seconds(), float64(r.Flows)/r.load.Seconds(), float64(r.Runs)/float64(max(r.Flows, 1)))
	fmt.Fprintf(&b, "among them %+v\n", r.seen)
	for _, example := range r.Examples {
		fmt.Fprintln(&b, example)
	}
	for _, problem := range r.problems {
		fmt.Fprintln(&b, "FAILED:", problem)
	}
	fmt.Fprintf(&b, "flows=%d faults=%d lost=%d duplicated=%d forked=%d dead=%d\n", r.Flows, faults, r.Lost, r.Duplicated, r.Forked, r.dead)
	return b.String()
}
