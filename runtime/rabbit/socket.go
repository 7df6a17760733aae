package rabbit

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// linger is the longest that a write waits for others to join it.
	linger       = 2 * time.Millisecond
	socketBuffer = 64 << 10
	// inlineWriteLimit is the longest that a write waits for room in the kernel's
	// buffer before it leaves the rest to a goroutine.
	inlineWriteLimit = 20 * time.Millisecond
)

// A socket joins small writes while there is a backlog. The library flushes
// after every publish and ack, and each packet costs both sides a wake-up.
//
// Write does not wait for a slow broker, so neither does anyone who shares the
// library's locks with a writer. Heavy writers wait for congestion to end instead.
type socket struct {
	net.Conn
	reader  *bufio.Reader
	timeout time.Duration
	busy    func() bool // whether writes may linger
	blocked func() bool // whether the broker has said that it is not reading
	// open ends when the socket is cut, with the cause.
	open   context.Context
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	held     []byte
	timer    *time.Timer
	draining chan struct{} // non-nil while a goroutine is writing
	deadline time.Time     // for writes; it belongs to whoever is writing
}

func newSocket(raw net.Conn, timeout time.Duration, busy, blocked func() bool) *socket {
	s := &socket{Conn: raw, reader: bufio.NewReaderSize(raw, socketBuffer), timeout: timeout, busy: busy, blocked: blocked}
	s.open, s.cancel = context.WithCancelCause(context.Background())
	s.timer = time.AfterFunc(time.Hour, s.flush)
	s.timer.Stop()
	return s
}

// Read cuts the socket on failure, which also ends a write that is stuck.
func (s *socket) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if err != nil {
		s.cut(err)
		return n, context.Cause(s.open)
	}
	return n, nil
}

// SetDeadline keeps the library from changing the deadline for writes.
func (s *socket) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch hold := s.busy(); {
	case len(s.held)+len(p) > socketBuffer || len(s.held) == 0 && !hold:
		s.sendHeld()
		s.offer(p)
	case hold:
		if len(s.held) == 0 {
			s.timer.Reset(linger)
		}
		s.held = append(s.held, p...)
	default:
		s.held = append(s.held, p...)
		s.sendHeld()
	}
	if s.open.Err() != nil {
		return 0, context.Cause(s.open)
	}
	return len(p), nil
}

func (s *socket) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendHeld()
}

func (s *socket) sendHeld() {
	if len(s.held) > 0 && s.draining == nil {
		s.timer.Stop()
		s.offer(s.held)
		s.held = s.held[:0]
	}
}

// offer writes what the kernel has room for, and leaves the rest to drain.
func (s *socket) offer(p []byte) {
	if s.draining != nil {
		s.held = append(s.held, p...)
		return
	}
	switch n, err := s.writeWithin(inlineWriteLimit, p); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.draining = make(chan struct{})
		go s.drain(bytes.Clone(p[n:]))
	case err != nil:
		s.cut(err)
	}
}

// drain sends p, and then whatever has been written meanwhile.
func (s *socket) drain(p []byte) {
	for more := true; more; {
		s.send(p)
		s.mu.Lock()
		p, s.held = s.held, nil
		if more = len(p) > 0; !more {
			close(s.draining)
			s.draining = nil
		}
		s.mu.Unlock()
	}
}

// congestion returns nil while the broker keeps up with the writes, and
// otherwise a channel that closes once it has caught up or the socket is cut.
func (s *socket) congestion() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draining
}

func (s *socket) writeWithin(limit time.Duration, p []byte) (int, error) {
	// Setting a deadline wakes the network poller, so writes share one while they can.
	if left := time.Until(s.deadline); left < limit/2 || left > limit {
		s.deadline = time.Now().Add(limit)
		_ = s.SetWriteDeadline(s.deadline) // fails only if Write will
	}
	return s.Conn.Write(p)
}

// send cuts the socket if the broker stops reading without having said so.
func (s *socket) send(p []byte) {
	for len(p) > 0 {
		n, err := s.writeWithin(s.timeout, p)
		p = p[n:]
		slow := errors.Is(err, os.ErrDeadlineExceeded) && (n > 0 || s.blocked())
		if err != nil && !slow {
			s.cut(err)
			return
		}
	}
}

// cut closes the socket, which ends every call that waits on it.
func (s *socket) cut(cause error) {
	s.cancel(cause)
	_ = s.Close()
}
