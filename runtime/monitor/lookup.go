package monitor

import (
	"cmp"
	"context"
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

// lookups are the looks into boxes that pages are waiting for. One goes on when its
// page is due, since a look that is cut short reorders the queue, and the next
// request for that page takes it over.
type lookups struct {
	background *background

	mu      sync.Mutex
	byKey   map[string]*lookup
	running int
}

type lookup struct {
	done     chan struct{}
	value    any   // set before done closes
	err      error // likewise
	progress atomic.Pointer[progress]
}

// progress is how far a lookup has come. Total is zero until it has begun.
type progress struct{ Done, Total int }

// A reporter is told of a lookup's progress.
type reporter = func(done, total int)

// lookUp returns what find makes, or its progress if that is not ready when ctx ends.
// Requests with one key may share the value.
func lookUp[T any](ctx context.Context, s *lookups, key string, find func(context.Context, reporter) (T, error)) (value T, pending *progress, err error) {
	l, err := s.join(key, func(ctx context.Context, report reporter) (any, error) { return find(ctx, report) })
	if err != nil {
		return value, nil, err
	} else if l == nil {
		return value, &progress{}, nil
	}
	select {
	case <-l.done:
		s.forget(key, l)
		return l.value.(T), nil, l.err
	case <-ctx.Done():
		return value, cmp.Or(l.progress.Load(), &progress{}), nil
	}
}

// join returns nil if there is no room yet.
func (s *lookups) join(key string, find func(context.Context, reporter) (any, error)) (*lookup, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.byKey[key]; l != nil || s.running == maxLookups {
		return l, nil
	}
	l := &lookup{done: make(chan struct{})}
	err := s.background.start(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		defer cancel()
		l.value, l.err = find(ctx, func(done, total int) { l.progress.Store(&progress{done, total}) })
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running--
		close(l.done)
		time.AfterFunc(unclaimedTime, func() { s.forget(key, l) })
	})
	if err == nil {
		s.byKey[key] = l
		s.running++
	}
	return l, err
}

func (s *lookups) forget(key string, l *lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[key] == l {
		delete(s.byKey, key)
	}
}
