package rabbit

import (
	"context"
	"sync"
	"time"
)

// A lifetime runs the goroutines that last until Close.
type lifetime struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

// run starts work, and reports false if it is too late for that.
func (l *lifetime) run(work func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.running.Go(func() { work(l.ctx) })
	return true
}

// end tells all work to stop, without waiting for it.
func (l *lifetime) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cancel(errClosed)
}

// sleep waits for d, unless ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
