package monitor

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	// maxLookups bounds the memory that looking at dead letters takes.
	maxLookups = 4
	lookupTime = 2 * time.Minute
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
}

// lookUp returns what find makes of the request's address, unless that is not ready
// when the page is due. Requests for one address may share the value.
func lookUp[T any](m *Monitor, r *http.Request, find func(context.Context) (T, error)) (value T, ready bool, err error) {
	address := r.URL.RequestURI()
	l, err := m.lookups.join(m.background, address, func(ctx context.Context) (any, error) { return find(ctx) })
	if l == nil {
		return value, false, err
	}
	select {
	case <-l.done:
		m.lookups.forget(address, l)
		return l.value.(T), true, l.err
	case <-r.Context().Done():
		return value, false, nil
	}
}

// join returns nil if there is no room yet.
func (s *lookups) join(b *background, address string, find func(context.Context) (any, error)) (*lookup, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.byPage[address]; l != nil || s.running == maxLookups {
		return l, nil
	}
	l := &lookup{done: make(chan struct{})}
	err := b.start(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		defer cancel()
		l.value, l.err = find(ctx)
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
