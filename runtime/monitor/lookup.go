package monitor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLookups bounds the memory that looking at dead letters takes.
	maxLookups = 4
	lookupTime = 10 * time.Minute
	// unclaimedTime is how long a result waits for the browser to ask again.
	unclaimedTime = 5 * time.Second
)

var errClosed = errors.New("the monitor is shutting down")

// A pool runs work that outlasts a request, as much at once as it has slots.
type pool struct {
	life  context.Context
	slots chan struct{}
}

// tryGo reports whether there was room for the work.
func (p pool) tryGo(work func()) bool {
	select {
	case p.slots <- struct{}{}:
		go func() {
			work()
			<-p.slots
		}()
		return true
	default:
		return false
	}
}

// close waits for the work to end, and leaves no room for more.
func (p pool) close() {
	for range cap(p.slots) {
		p.slots <- struct{}{}
	}
}

// lookups are the looks into boxes that pages are waiting for. One goes on when its
// page is due, since a look that is cut short reorders the queue, and the next
// request for that page takes it over.
type lookups struct {
	pool
	// byKey holds a *lookup for each string.
	byKey sync.Map
}

type lookup struct {
	done     chan struct{}
	value    any   // set before done closes
	err      error // likewise
	progress atomic.Pointer[progress]
}

// progress is how far a lookup has come, and the error of one that has not ended. Total
// is zero until it has begun.
type progress struct{ Done, Total int }

func (progress) Error() string {
	return "Too many letters are being looked for. Try again in a moment."
}

// A reporter is told of a lookup's progress.
type reporter = func(done, total int)

// lookUp returns what find makes, or its progress as the error if that is not ready when
// ctx ends. Requests with one key may share the value.
func lookUp[T any](ctx context.Context, s *lookups, key string, find func(context.Context, reporter) (T, error)) (none T, err error) {
	l := &lookup{done: make(chan struct{})}
	if earlier, found := s.byKey.LoadOrStore(key, l); found {
		l = earlier.(*lookup)
	} else if !s.tryGo(func() {
		ctx, cancel := context.WithTimeout(s.life, lookupTime)
		defer cancel()
		l.value, l.err = find(ctx, func(done, total int) { l.progress.Store(&progress{done, total}) })
		close(l.done)
		time.AfterFunc(unclaimedTime, func() { s.byKey.CompareAndDelete(key, l) })
	}) {
		l.value, l.err = none, cmp.Or[error](context.Cause(s.life), progress{})
		close(l.done)
	}
	select {
	case <-l.done:
		s.byKey.CompareAndDelete(key, l)
		return l.value.(T), l.err
	case <-ctx.Done():
		return none, *cmp.Or(l.progress.Load(), &progress{})
	}
}
