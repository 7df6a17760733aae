package rabbit

import (
	"log/slog"
	"sync"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// failures records which parts of a conn are failing. They share a tracker,
// so that an outage logs as little with 900 queues as with one.
type failures struct {
	tracker *outage.Tracker

	mu     sync.Mutex
	causes map[any]error // by who is failing
}

func newFailures(logger *slog.Logger, name string) *failures {
	return &failures{tracker: outage.NewTracker(logger, name), causes: map[any]error{}}
}

// set records why who is failing or, with nil, that it no longer is.
func (f *failures) set(who any, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cause != nil {
		f.causes[who] = cause
	} else {
		delete(f.causes, who)
		for _, cause = range f.causes {
			break
		}
	}
	_ = f.tracker.Report(cause)
}
