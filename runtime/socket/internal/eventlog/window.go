package eventlog

import "slices"

// An Entry is an event of a log.
type Entry[Value any] struct {
	// ID is the cursor after the event. Unlike its number, it cannot be guessed, and does not
	// tell a user how many events others have had.
	ID    string
	Value Value
	seq   int64
	size  int
}

// A window holds consecutive entries, the latest of their log.
type window[Value any] struct {
	entries []Entry[Value]
	seqs    map[string]int64
	bytes   int
}

func (w *window[Value]) add(e Entry[Value]) {
	if head, cursor := w.head(); cursor == "" || e.seq != head+1 {
		*w = window[Value]{seqs: map[string]int64{}}
	}
	w.entries, w.seqs[e.ID], w.bytes = append(w.entries, e), e.seq, w.bytes+e.size
	// The first entry serves only as a place, so one event of any size can follow it.
	for len(w.entries) > MaxEvents+1 || w.bytes > MaxBytes && len(w.entries) > 2 {
		delete(w.seqs, w.entries[0].ID)
		w.bytes -= w.entries[0].size
		w.entries[0], w.entries = Entry[Value]{}, w.entries[1:]
	}
}

// head returns the number and the cursor of the last entry, or zeros if there is none.
func (w *window[Value]) head() (seq int64, cursor string) {
	if len(w.entries) == 0 {
		return 0, ""
	}
	last := &w.entries[len(w.entries)-1]
	return last.seq, last.ID
}

// after returns up to limit of the entries that follow a cursor, and whether the window has that place.
func (w *window[Value]) after(cursor string, limit int) (_ []Entry[Value], known bool) {
	seq, known := w.seqs[cursor]
	if !known {
		return nil, false
	}
	rest := w.entries[seq+1-w.entries[0].seq:]
	return slices.Clone(rest[:min(len(rest), limit)]), true
}
