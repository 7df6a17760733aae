package eventlog

import "slices"

// Start is the cursor before a log's first event. Any other is an event's id, which unlike
// its number does not tell a user how many events others have had.
const Start = "start"

// An Entry is an event of a log.
type Entry[Value any] struct {
	Seq   int64
	ID    string
	Body  []byte
	Value Value
}

// A window holds consecutive entries, the latest of their log.
type window[Value any] struct {
	entries []Entry[Value]
	seqs    map[string]int64
	bytes   int
}

func (w *window[Value]) add(e Entry[Value]) {
	if head, _ := w.head(); head == 0 || e.Seq != head+1 {
		*w = window[Value]{seqs: map[string]int64{}}
	}
	w.entries, w.seqs[e.ID], w.bytes = append(w.entries, e), e.Seq, w.bytes+len(e.Body)
	// The first entry serves only as a place, so one event of any size can follow it.
	for len(w.entries) > MaxEvents+1 || w.bytes > MaxBytes && len(w.entries) > 2 {
		delete(w.seqs, w.entries[0].ID)
		w.bytes -= len(w.entries[0].Body)
		w.entries[0], w.entries = Entry[Value]{}, w.entries[1:]
	}
}

// head returns the number and the cursor of the last entry.
func (w *window[Value]) head() (seq int64, cursor string) {
	if len(w.entries) == 0 {
		return 0, Start
	}
	last := &w.entries[len(w.entries)-1]
	return last.Seq, last.ID
}

// after returns up to limit of the entries that follow a cursor, and whether the window has that place.
func (w *window[Value]) after(cursor string, limit int) (_ []Entry[Value], known bool) {
	seq, known := w.seqs[cursor]
	switch {
	case len(w.entries) == 0:
		return nil, cursor == Start
	case !known && (cursor != Start || w.entries[0].Seq != 1):
		return nil, false
	}
	rest := w.entries[seq+1-w.entries[0].Seq:]
	return slices.Clone(rest[:min(len(rest), limit)]), true
}
