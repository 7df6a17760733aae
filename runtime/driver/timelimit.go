package driver

import (
	"context"
	"errors"
	"sync"
	"time"
)

// WithTimeLimit is context.WithTimeout for calls of a Store. The time that the
// store spends waiting for a free connection does not count, since a busy pool
// is no sign of trouble.
func WithTimeLimit(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	l := &timeLimit{Context: ctx, left: limit, since: time.Now()}
	l.outer, _ = parent.Value(timeLimitKey{}).(*timeLimit)
	l.timer = time.AfterFunc(limit, func() { cancel(context.DeadlineExceeded) })
	return l, func() {
		l.pause(1)
		cancel(nil)
	}
}

// PauseTimeLimits stops the clock of each WithTimeLimit behind ctx, until resume is
// called. A Store calls it while it waits for a free connection.
func PauseTimeLimits(ctx context.Context) (resume func()) {
	innermost, _ := ctx.Value(timeLimitKey{}).(*timeLimit)
	for l := innermost; l != nil; l = l.outer {
		l.pause(1)
	}
	return func() {
		for l := innermost; l != nil; l = l.outer {
			l.pause(-1)
		}
	}
}

type timeLimitKey struct{}

type timeLimit struct {
	context.Context
	outer *timeLimit
	timer *time.Timer

	mu     sync.Mutex
	pauses int
	left   time.Duration
	since  time.Time // when the clock was last started
}

func (l *timeLimit) Value(key any) any {
	if key == (timeLimitKey{}) {
		return l
	}
	return l.Context.Value(key)
}

func (l *timeLimit) Err() error {
	err := l.Context.Err()
	if err != nil && errors.Is(context.Cause(l.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}

// pause adds to the number of pauses that are under way.
func (l *timeLimit) pause(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pauses == 0 {
		l.timer.Stop()
		l.left -= time.Since(l.since)
	}
	if l.pauses += delta; l.pauses == 0 {
		l.since = time.Now()
		l.timer.Reset(l.left)
	}
}
