package main

import (
	"fmt"
	"io"
	"time"
)

// A meter shows on stderr how far a long operation has come: in place on a
// terminal, and otherwise as a line a second.
type meter struct {
	out      io.Writer
	terminal bool
	shownAt  time.Time
}

func (s *session) meter() *meter { return &meter{out: s.stderr, terminal: isTerminal(s.stderr)} }

// quick is the number of letters that takes no time worth showing.
const quick = 1000

func (m *meter) update(examined, total int, detail string) {
	every, format := time.Second, "%d of %d examined%s\n"
	if m.terminal {
		every, format = 100*time.Millisecond, "\r%d of %d examined%s"
	}
	if total > quick && time.Since(m.shownAt) >= every {
		m.shownAt = time.Now()
		fmt.Fprintf(m.out, format, examined, total, detail)
	}
}

const clearLine = "\r\x1b[K"

func (m *meter) clear() {
	if m.terminal && !m.shownAt.IsZero() {
		fmt.Fprint(m.out, clearLine)
	}
}
