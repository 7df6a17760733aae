package memory

import "sync"

// locks records which conn holds each lock.
type locks struct {
	mu   sync.Mutex
	held map[string]*hold // by prefixed name
}

type hold struct {
	by    *conn
	freed chan struct{}
}

// acquire returns nil if c now holds the lock, and otherwise a channel that
// closes when it is worth trying again.
func (l *locks) acquire(name string, c *conn) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch h := l.held[name]; {
	case h == nil:
		l.held[name] = &hold{by: c, freed: make(chan struct{})}
	case h.by != c:
		return h.freed
	}
	return nil
}

// release frees all the locks that c holds.
func (l *locks) release(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, h := range l.held {
		if h.by == c {
			delete(l.held, name)
			close(h.freed)
		}
	}
}
