package rabbit

import (
	"sync"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// troubles records which parts of a conn are failing. They share a tracker,
// so that an outage logs as little with 900 queues as with one.
type troubles struct {
	tracker *outage.Tracker

	mu     sync.Mutex
	causes map[any]error // by who is failing
}

// set records why who is failing or, with nil, that it no longer is.
func (t *troubles) set(who any, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if cause != nil {
		t.causes[who] = cause
	} else {
		delete(t.causes, who)
		for _, cause = range t.causes {
			break
		}
	}
	_ = t.tracker.Report(cause)
}
