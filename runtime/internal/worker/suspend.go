package worker

import (
	"context"
	"time"
)

// A Suspension is a reason for a pool to take no messages. It works again once none is left.
type Suspension uint8

// The reasons. Only the first shows in [Status].
const (
	Paused Suspension = 1 << iota
	RateLimited
)

// SetSuspended adds or removes a reason. A suspended pool gives back what is waiting, and
// fetches no more. Its workers finish what they have.
func (p *Pool) SetSuspended(reason Suspension, on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.suspended &^= reason; on {
		p.suspended |= reason
	}
	if p.suspended == 0 {
		p.pausedAt = time.Time{}
	} else if !p.paused() {
		p.pausedAt = time.Now()
	}
	p.apply()
}

// Context returns the one that Handle would get now. The pool must have started.
func (p *Pool) Context() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running
}
