package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	recentBytes = 32 << 20
	recentTime  = 5 * time.Minute
	// entryOverhead is roughly what remembering one message costs.
	entryOverhead = 1 << 10
)

// recent remembers what looks into long queues have shown. Once such a queue has
// been read to its end, each look sends what it saw to the back, where finding it
// again would take seconds.
type recent struct {
	mu      sync.Mutex
	entries []recentEntry // oldest first
	bytes   int
}

type recentEntry struct {
	box     Box
	id      string
	message driver.Message
	at      time.Time
}

func (e recentEntry) size() int { return sizeOf(e.message) + entryOverhead }

func (r *recent) add(box Box, batch []driver.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range batch {
		e := recentEntry{box, letterID(m), m, time.Now()}
		r.entries, r.bytes = append(r.entries, e), r.bytes+e.size()
	}
	r.trim()
}

func (r *recent) trim() {
	stale := 0
	for ; stale < len(r.entries) && (r.bytes > recentBytes || time.Since(r.entries[stale].at) > recentTime); stale++ {
		r.bytes -= r.entries[stale].size()
	}
	r.entries = slices.Delete(r.entries, 0, stale)
}

func (r *recent) find(box Box, id string) (driver.Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trim()
	for _, e := range slices.Backward(r.entries) {
		if e.box == box && e.id == id {
			return e.message, true
		}
	}
	return driver.Message{}, false
}

// forget is for when a box has changed.
func (r *recent) forget(box Box) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = slices.DeleteFunc(r.entries, func(e recentEntry) bool {
		if e.box == box {
			r.bytes -= e.size()
		}
		return e.box == box
	})
}
