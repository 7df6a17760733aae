package checker

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// history reads events such as "a kept r1", between commas. They are a second apart, and a
// resume is held for two and a half.
func history(key, text string) (events []Event) {
	for line := range strings.SplitSeq(text, ",") {
		words, at := append(strings.Fields(line), ""), time.Unix(int64(len(events)), 0)
		events = append(events, Event{Key: key, Flow: words[0], Kind: Kind(words[1]), Detail: words[2], At: at, Expires: at.Add(2500 * time.Millisecond)})
	}
	return events
}

func TestCheckKeyed(t *testing.T) {
	const (
		one       = "a opened, a sent, "
		two       = one + "b opened, b sent, "
		runA      = "a started, a ended replied, a answered replied"
		runB      = "b started, b ended replied, b answered replied"
		keptA     = "a started, a reserved r, a kept r, "
		endA      = "a ended replied, a answered replied"
		cancelled = "a answered cancelled"
	)
	for name, c := range map[string]struct {
		key, events string
		want        []Rule
	}{
		"in turn":                {"ordered", two + runA + "," + runB, nil},
		"two live":               {"ordered", two + "a started, " + runB + "," + endA, []Rule{OneLive}},
		"two live and unique":    {"unique", two + "a started, " + runB + "," + endA, []Rule{OneLive}},
		"started twice":          {"ordered", one + runA + ", a started", []Rule{OneLive}},
		"a stage after the end":  {"ordered", one + runA + ", a continued", []Rule{OneLive}},
		"started after an undo":  {"ordered", two + keptA + "a cancelled, a undone r, " + runB + "," + cancelled, nil},
		"started before an undo": {"ordered", two + keptA + "a cancelled, " + runB + ", a undone r, " + cancelled, []Rule{OneLive}},

		"overtaken":          {"ordered", two + runB + "," + runA, []Rule{InOrder}},
		"sent side by side":  {"ordered", "a opened, b opened, a sent, b sent, " + runB + "," + runA, nil},
		"unique has no turn": {"unique", two + runB + "," + runA, nil},
		"overtaken by the one before last": {"ordered", "c opened, " + two + runB + ", c started, c ended replied, c answered replied, " + runA,
			[]Rule{InOrder}},

		"cancelled before its start":   {"ordered", one + "a cancelled, " + cancelled, nil},
		"cancelled just after Status":  {"ordered", two + runA + ", b started, a cancelled, b answered cancelled", nil},
		"a stage after the cancel":     {"ordered", one + "a started, a cancelled, a continued, " + cancelled, []Rule{CancelIsFinal}},
		"a start after the cancel":     {"ordered", one + "a cancelled, " + runA, []Rule{CancelIsFinal}},
		"the next flow ignores it":     {"ordered", two + runA + ", b started, a cancelled, b continued, b answered cancelled", []Rule{CancelIsFinal}},
		"cancelled by nobody":          {"ordered", one + cancelled, []Rule{AnsweredOnce}},
		"two cancelled by one":         {"ordered", two + "a cancelled, b answered cancelled, " + cancelled, []Rule{AnsweredOnce}},
		"a cancel that did not commit": {"ordered", one + "a started, " + cancelled, []Rule{AnsweredOnce}},

		"a late success undone": {"ordered", two + "a started, a cancelled, " + runB + ", a reserved r, a undone r, " + cancelled, nil},
		"a late success left":   {"ordered", one + "a started, a cancelled, a reserved r, " + cancelled, []Rule{UndoneOnce}},
		"never undone":          {"ordered", one + keptA + "a cancelled, " + cancelled, []Rule{UndoneOnce}},
		"undone twice":          {"ordered", one + keptA + "a cancelled, a undone r, a undone r, " + cancelled, []Rule{UndoneOnce}},
		"kept":                  {"ordered", one + keptA + endA, nil},
		"kept and undone":       {"ordered", one + keptA + "a undone r, " + endA, []Rule{UndoneOnce}},

		"held":                   {"ordered", one + "a started, a resumed x, a awaits, a received x, " + endA, nil},
		"held and lost":          {"ordered", one + "a started, a resumed x, a awaits, " + endA, []Rule{ResumedOnce}},
		"held for too long":      {"ordered", one + "a started, a resumed x, a continued, a continued, a awaits, " + endA, nil},
		"held and cancelled":     {"ordered", one + "a started, a resumed x, a awaits, a cancelled, " + cancelled, nil},
		"received twice":         {"ordered", one + "a started, a resumed x, a awaits, a received x, a received x, " + endA, []Rule{ResumedOnce}},
		"a repeat is accepted":   {"ordered", one + "a started, a awaits, a resumed x, a received x, a resumed y, " + endA, []Rule{ResumedOnce}},
		"a resume that was gone": {"ordered", one + "a started, a awaits, a received x, " + endA, []Rule{ResumedOnce}},

		"busy":                {"unique", one + "a answered busy", nil},
		"busy and not unique": {"ordered", one + "a answered busy", []Rule{AnsweredOnce}},
		"a send that failed":  {"ordered", "a opened", nil},
		"lost":                {"ordered", "a opened, a sent", []Rule{AnsweredOnce}},
		"answered twice":      {"ordered", one + runA + ", a answered replied", []Rule{AnsweredOnce}},
		"sent by a rollback":  {"ordered", runA, []Rule{AnsweredOnce}},
	} {
		t.Run(name, func(t *testing.T) {
			// The flows of another key are live meanwhile, and must neither hide a breach nor be one.
			r := CheckKeyed(slices.Concat(history("other", one+"a started"), history(c.key, c.events), history("other", endA)))
			if got := slices.Sorted(maps.Keys(r.Broken)); !slices.Equal(got, c.want) || (len(r.Examples) > 0) != (len(c.want) > 0) {
				t.Errorf("broke %q, want %q\n%s", got, c.want, strings.Join(r.Examples, "\n"))
			}
		})
	}
}
