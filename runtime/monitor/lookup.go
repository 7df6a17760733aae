package monitor

import (
	"cmp"
	"context"
	"net/http"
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
	mu      sync.Mutex
	byPage  map[string]*lookup
	running int
}

type lookup struct {
	done  chan struct{}
	value any
	err   error

	headway atomic.Pointer[headway]
}

// headway is how far a lookup has come. Total is zero until it has begun.
type headway struct{ Done, Total int }

// lookUp returns what find makes of the request's address, unless that is not ready
// when the page is due. Requests for one address may share the value.
func lookUp[T any](m *Monitor, r *http.Request, find func(context.Context) (T, error)) (value T, ready bool, err error) {
	value, pending, err := follow(m, r, r.URL.RequestURI(), func(ctx context.Context, _ func(int, int)) (T, error) { return find(ctx) })
	return value, pending == nil, err
}

// follow is lookUp for work that reports its headway, which it returns until the value is ready.
func follow[T any](m *Monitor, r *http.Request, address string, find func(context.Context, func(done, total int)) (T, error)) (value T, pending *headway, err error) {
	l, err := m.lookups.join(m.background, address, func(ctx context.Context, report func(int, int)) (any, error) { return find(ctx, report) })
	if err != nil {
		return value, nil, err
	} else if l == nil {
		return value, &headway{}, nil
	}
	select {
	case <-l.done:
		m.lookups.forget(address, l)
		return l.value.(T), nil, l.err
	case <-r.Context().Done():
		return value, cmp.Or(l.headway.Load(), &headway{}), nil
	}
}

// join returns nil if there is no room yet.
func (s *lookups) join(b *background, address string, find func(context.Context, func(done, total int)) (any, error)) (*lookup, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.byPage[address]; l != nil || s.running == maxLookups {
		return l, nil
	}
	l := &lookup{done: make(chan struct{})}
	err := b.start(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		defer cancel()
		l.value, l.err = find(ctx, func(done, total int) { l.headway.Store(&headway{done, total}) })
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running--
		close(l.done)
		time.AfterFunc(unclaimedTime, func() { s.forget(address, l) })
	})
	if err != nil {
		return nil, err
	}
	if s.byPage == nil {
		s.byPage = map[string]*lookup{}
	}
	s.byPage[address] = l
	s.running++
	return l, nil
}

func (s *lookups) forget(address string, l *lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPage[address] == l {
		delete(s.byPage, address)
	}
}
