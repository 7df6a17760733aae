package rabbit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// ackLinger is the longest that an acknowledgement waits for company. Each write
// of them costs a quorum queue a sync, in the way of the flow's next message.
const ackLinger = 20 * time.Millisecond

// acker gathers the acknowledgements of all consumers and sends them in one write.
type acker struct {
	wake    chan struct{} // some are waiting
	urgent  chan struct{} // enough are waiting to starve a consumer
	sending atomic.Bool   // makes the socket hold writes until the flush ends

	mu      sync.Mutex
	waiting []*ledger
}

func newAcker() *acker {
	return &acker{wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

func (a *acker) run(ctx context.Context) {
	timer := time.NewTimer(ackLinger)
	defer timer.Stop()
	for {
		select {
		case <-a.wake:
		case <-ctx.Done():
			return
		}
		timer.Reset(ackLinger)
		select {
		case <-timer.C:
		case <-a.urgent:
			timer.Stop()
		}
		a.flush()
	}
}

// add has a ledger flushed soon.
func (a *acker) add(l *ledger) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = append(a.waiting, l)
	signal(a.wake)
}

// flush is never called concurrently.
func (a *acker) flush() {
	a.mu.Lock()
	ledgers := a.waiting
	a.waiting = nil
	a.mu.Unlock()

	a.sending.Store(true)
	for _, l := range ledgers {
		l.flush()
	}
	a.sending.Store(false)
	for _, l := range ledgers {
		l.socket.Flush()
	}
}
