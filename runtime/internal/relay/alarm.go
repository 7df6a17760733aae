package relay

import (
	"sync"
	"time"
)

// An alarm wakes the sweeper when the earliest row that it knows of is due, so
// that timers are punctual without any polling.
type alarm struct {
	rung chan struct{}

	mu     sync.Mutex
	at     time.Time
	cancel func() // nil while the alarm is not set
}

// WakeAt tells the sweeper that a committed row is due at the given time.
func (o *Outbox) WakeAt(due time.Time) {
	a := &o.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	if o.running.Err() != nil || a.cancel != nil && !due.Before(a.at) {
		return
	}
	if a.cancel != nil {
		a.cancel()
	}
	a.at = due
	a.cancel = o.Clock.At(due, func() {
		a.clear()
		signal(a.rung)
	})
}

func (a *alarm) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancel != nil {
		a.cancel()
		a.cancel = nil
	}
}
