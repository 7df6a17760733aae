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
	keyed      checker.KeyedResult
	dead       int            // dead letters and orphans
	faults     map[string]int // by kind
	operations map[string]int
	// charged has a line for each attempt that a healthy message used.
	charged []string
	probe   probeResult
	// seen counts the committed runs that show the rarer features at work.
	seen        struct{ joins, timeouts, undos, resumes, timers, events, slow, large int }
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
	r.Result, r.keyed = checker.Check(books.Entries), checker.CheckKeyed(books.Events)
	counters := map[string]*int{
		"Bank.split:Holds": &r.seen.joins, "Clearing.release": &r.seen.undos, "Bank.split:Finish": &r.seen.timers, "Clearing.auditor": &r.seen.events,
		slowEndpoint: &r.seen.slow, "large review": &r.seen.large,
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
	return r.Lost+r.Duplicated+r.Forked+r.dead+len(r.keyed.Broken)+len(r.charged)+len(r.problems) == 0
}

func (r *report) String() string {
	var b strings.Builder
	list := func(counts map[string]int) (total int) {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&b, "%5d %s\n", counts[name], name)
			total += counts[name]
		}
		return total
	}
	faults, operations := list(r.faults), list(r.operations)
	fmt.Fprintf(&b, "%.0f s of load and %.0f s to drain: %.0f flows a second, %.1f stages a flow\n",
		r.load.Seconds(), r.drain.Seconds(), float64(r.Flows)/r.load.Seconds(), float64(r.Runs)/float64(max(r.Flows, 1)))
	fmt.Fprintf(&b, "among them %+v\n", r.seen)
	fmt.Fprintf(&b, "among the keyed flows %+v\n", r.keyed.Seen)
	fmt.Fprintf(&b, "the probe was watched for %.0f s of those %.0f: %d calls, and the slowest answer took %.2f s\n",
		r.probe.watched.Seconds(), r.load.Seconds(), r.probe.calls, r.probe.slowest.Seconds())
	for _, line := range r.charged[:min(len(r.charged), 5)] {
		fmt.Fprint(&b, "a healthy message at ", line)
	}
	for _, example := range slices.Concat(r.Examples, r.keyed.Examples) {
		fmt.Fprintln(&b, example)
	}
	for _, problem := range r.problems {
		fmt.Fprintln(&b, "FAILED:", problem)
	}
	fmt.Fprintf(&b, "keyed=%d", r.keyed.Flows)
	for _, rule := range checker.Rules {
		fmt.Fprintf(&b, " %s=%d", rule, r.keyed.Broken[rule])
	}
	fmt.Fprintf(&b, "\nflows=%d faults=%d lost=%d duplicated=%d forked=%d dead=%d charged=%d stalled=%d operations=%d watched=%.0fs\n",
		r.Flows, faults, r.Lost, r.Duplicated, r.Forked, r.dead, len(r.charged), r.probe.stalls, operations, r.probe.watched.Seconds())
	return b.String()
}
