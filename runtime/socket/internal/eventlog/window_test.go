package eventlog

import (
	"fmt"
	"testing"
)

func filled(first, last int64, size int) *window[int64] {
	w := new(window[int64])
	for seq := first; seq <= last; seq++ {
		w.add(Entry[int64]{seq: seq, ID: fmt.Sprint("e", seq), size: size})
	}
	return w
}

func TestAWindowReplaysWhollyOrNotAtAll(t *testing.T) {
	const gap = -1
	holed := filled(1, 3, 0)
	holed.add(Entry[int64]{seq: 5, ID: "e5"})
	for name, test := range map[string]struct {
		window *window[int64]
		cursor string
		want   int
	}{
		"emptied log":            {filled(1, 0, 0), "e1", gap},
		"from the start":         {filled(0, 3, 0), "e0", 3},
		"pruned start":           {filled(2, 3, 0), "e0", gap},
		"middle":                 {filled(2, 9, 0), "e4", 5},
		"end":                    {filled(2, 9, 0), "e9", 0},
		"as many as are kept":    {filled(1, MaxEvents+2, 0), "e2", MaxEvents},
		"one too many":           {filled(1, MaxEvents+2, 0), "e1", gap},
		"too many bytes":         {filled(1, 20, 1<<20), "e4", gap},
		"within the bytes":       {filled(1, 20, 1<<20), "e5", 15},
		"one event of any size":  {filled(1, 3, MaxBytes), "e2", 1},
		"before a missing event": {holed, "e3", gap},
	} {
		entries, known := test.window.after(test.cursor, 2*MaxEvents)
		got := len(entries)
		if !known {
			got = gap
		}
		if head, _ := test.window.head(); got != test.want || got > 0 && entries[got-1].seq != head {
			t.Errorf("%s: got %d events, want %d", name, got, test.want)
		}
	}
}
