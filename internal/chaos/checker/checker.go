// Package checker judges a chaos run by its business tables. It shares no code
// with the runtime or the workload, and knows one rule for flows without a key: in
// each, every ticket that a run gave is taken by exactly one run, and no other is
// taken. It judges keyed flows by the order in which their events were committed.
package checker

import (
	"fmt"
	"slices"
	"strings"
)

// An Entry is the committed effect of one run of a stage, or of a flow's start.
type Entry struct {
	Flow    string
	Stage   string
	Outcome string
	Took    string // tickets, between spaces; none at the start
	Gave    string
	Cents   int64
}

// Result counts flows. One flow may be wrong in several ways.
type Result struct {
	Flows int
	// Lost flows gave a ticket that nothing took.
	Lost int
	// Duplicated flows had one stage take a ticket twice.
	Duplicated int
	// Forked flows went two ways from one ticket, or went on from a run that did
	// not commit.
	Forked int
	// Unbalanced flows made or destroyed money.
	Unbalanced int

	// Runs counts the committed runs of stages.
	Runs int
	// Examples shows the entries of the first few wrong flows.
	Examples []string
}

const maxExamples = 5

// Check judges the entries of all services together.
func Check(entries []Entry) Result {
	var r Result
	flows := map[string][]Entry{}
	for _, e := range entries {
		flows[e.Flow] = append(flows[e.Flow], e)
		if e.Took != "" {
			r.Runs++
		}
	}
	r.Flows = len(flows)
	for id, flow := range flows {
		v := judge(flow)
		var wrongs []string
		count := func(wrong bool, name string, n *int) {
			if wrong {
				*n++
				wrongs = append(wrongs, name)
			}
		}
		count(v.lost, "lost", &r.Lost)
		count(v.duplicated, "duplicated", &r.Duplicated)
		count(v.forked, "forked", &r.Forked)
		count(v.cents != 0, "unbalanced", &r.Unbalanced)
		if len(wrongs) > 0 && len(r.Examples) < maxExamples {
			r.Examples = append(r.Examples, describe(id, wrongs, flow))
		}
	}
	return r
}

type verdict struct {
	lost, duplicated, forked bool
	cents                    int64
}

func judge(flow []Entry) verdict {
	var v verdict
	var given []string
	takers := map[string][]Entry{}
	for _, e := range flow {
		v.cents += e.Cents
		given = append(given, strings.Fields(e.Gave)...)
		for ticket := range strings.FieldsSeq(e.Took) {
			for _, rival := range takers[ticket] {
				v.duplicated = v.duplicated || rival.Stage == e.Stage
				v.forked = v.forked || rival.Stage != e.Stage || rival.Outcome != e.Outcome
			}
			takers[ticket] = append(takers[ticket], e)
		}
	}
	for i, ticket := range given {
		v.lost = v.lost || len(takers[ticket]) == 0
		v.duplicated = v.duplicated || slices.Contains(given[:i], ticket)
	}
	for ticket := range takers {
		v.forked = v.forked || !slices.Contains(given, ticket)
	}
	return v
}

func describe(id string, wrongs []string, flow []Entry) string {
	lines := []string{fmt.Sprintf("flow %s is %s:", id, strings.Join(wrongs, ", "))}
	for _, e := range flow {
		lines = append(lines, fmt.Sprintf("  %-22s %-8s took %-13s gave %-13s %+d", e.Stage, e.Outcome, e.Took, e.Gave, e.Cents))
	}
	return strings.Join(lines, "\n")
}
