package checker

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestCheck(t *testing.T) {
	start := Entry{Stage: "start", Gave: "a"}
	debit := Entry{Stage: "debit", Outcome: "left", Took: "a", Gave: "b", Cents: -5}
	credit := Entry{Stage: "credit", Took: "b", Cents: 5}
	sound := []Entry{start, debit, credit}
	with := func(more ...Entry) []Entry { return slices.Concat(sound, more) }

	for name, c := range map[string]struct {
		entries []Entry
		want    Result
	}{
		"sound":               {sound, Result{}},
		"branches that join":  {[]Entry{{Gave: "a b"}, {Took: "a", Gave: "c"}, {Took: "b", Gave: "d"}, {Took: "c d"}}, Result{}},
		"joined twice":        {[]Entry{{Gave: "j"}, {Stage: "join", Took: "j"}, {Stage: "join", Took: "j"}}, Result{Duplicated: 1}},
		"kept and undone":     {[]Entry{{Gave: "h"}, {Stage: "finish", Took: "h"}, {Stage: "undo", Took: "h"}}, Result{Forked: 1}},
		"never ran":           {[]Entry{start}, Result{Lost: 1}},
		"stopped halfway":     {[]Entry{start, debit}, Result{Lost: 1, Unbalanced: 1}},
		"one branch lost":     {[]Entry{{Gave: "a b"}, {Took: "a"}}, Result{Lost: 1}},
		"ran twice":           {with(credit), Result{Duplicated: 1, Unbalanced: 1}},
		"started twice":       {with(start), Result{Duplicated: 1}},
		"chose twice":         {with(Entry{Stage: "debit", Outcome: "right", Took: "a"}), Result{Duplicated: 1, Forked: 1}},
		"replied and failed":  {with(Entry{Stage: "refund", Took: "b"}), Result{Forked: 1}},
		"sent by a rollback":  {with(Entry{Stage: "credit", Took: "x"}), Result{Forked: 1}},
		"start rolled back":   {[]Entry{debit, credit}, Result{Forked: 1}},
		"credited too little": {[]Entry{start, debit, {Took: "b", Cents: 4}}, Result{Unbalanced: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			// A sound flow with the same tickets must not cover for this one.
			entries := slices.Clone(c.entries)
			for _, e := range sound {
				e.Flow = "neighbour"
				entries = append(entries, e)
			}
			c.want.Flows = 2
			if diff := cmp.Diff(c.want, Check(entries), cmpopts.IgnoreFields(Result{}, "Runs", "Examples")); diff != "" {
				t.Error(diff)
			}
		})
	}
}
