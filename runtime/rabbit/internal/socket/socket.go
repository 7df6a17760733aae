// Package socket is the network connection under the AMQP library. It joins small
// writes, and keeps a slow broker from blocking the writers.
package socket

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
	linger = 2 * time.Millisecond
	// bufferSize is the most that is joined into one write.
	bufferSize = 64 << 10
	// inlineWriteLimit is the longest that a write waits for room in the kernel's
	// buffer before it leaves the rest to a goroutine.
	inlineWriteLimit = 20 * time.Millisecond
)

// A Conn joins small writes while there is a backlog. The library flushes
// after every publish and ack, and each packet costs both sides a wake-up.
//
// Write does not wait for a slow broker, so neither does anyone who shares the
// library's locks with a writer. Heavy writers wait for congestion to end instead.
type Conn struct {
	net.Conn
	reader  *bufio.Reader
	timeout time.Duration
	busy    func() bool // whether writes may linger
	blocked func() bool // whether the broker has said that it is not reading
	// open ends when the socket is aborted, with the cause.
	open   context.Context
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	held     []byte
	timer    *time.Timer
	draining chan struct{} // non-nil while a goroutine is writing
	deadline time.Time     // for writes; it belongs to whoever is writing
}

// New wraps raw. Writes linger while busy reports true. One that makes no progress
// within the timeout aborts the Conn, unless blocked reports true.
func New(raw net.Conn, timeout time.Duration, busy, blocked func() bool) *Conn {
	s := &Conn{Conn: raw, reader: bufio.NewReaderSize(raw, bufferSize), timeout: timeout, busy: busy, blocked: blocked}
	s.open, s.cancel = context.WithCancelCause(context.Background())
	s.timer = time.AfterFunc(time.Hour, s.Flush)
	s.timer.Stop()
	return s
}

// Read aborts the socket on failure, which also ends a write that is stuck.
func (s *Conn) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if err != nil {
		s.Abort(err)
		return n, context.Cause(s.open)
	}
	return n, nil
}

// SetDeadline keeps the library from changing the deadline for writes.
func (s *Conn) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

func (s *Conn) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch hold := s.busy(); {
	case len(s.held)+len(p) > bufferSize || len(s.held) == 0 && !hold:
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

// Flush sends what lingers.
func (s *Conn) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendHeld()
}

func (s *Conn) sendHeld() {
	if len(s.held) > 0 && s.draining == nil {
		s.timer.Stop()
		s.offer(s.held)
		s.held = s.held[:0]
	}
}

// offer writes what the kernel has room for, and leaves the rest to drain.
func (s *Conn) offer(p []byte) {
	if s.draining != nil {
		s.held = append(s.held, p...)
		return
	}
	switch n, err := s.writeWithin(inlineWriteLimit, p); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.draining = make(chan struct{})
		go s.drain(bytes.Clone(p[n:]))
	case err != nil:
		s.Abort(err)
	}
}

// drain sends p, and then whatever has been written meanwhile.
func (s *Conn) drain(p []byte) {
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

// Congestion returns nil while the broker keeps up with the writes, and
// otherwise a channel that closes once it has caught up or the socket is aborted.
func (s *Conn) Congestion() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draining
}

func (s *Conn) writeWithin(limit time.Duration, p []byte) (int, error) {
	// Setting a deadline wakes the network poller, so writes share one while they can.
	if left := time.Until(s.deadline); left < limit/2 || left > limit {
		s.deadline = time.Now().Add(limit)
		_ = s.SetWriteDeadline(s.deadline) // fails only if Write will
	}
	return s.Conn.Write(p)
}

// send aborts the socket if the broker stops reading without having said so.
func (s *Conn) send(p []byte) {
	for len(p) > 0 {
		n, err := s.writeWithin(s.timeout, p)
		p = p[n:]
		slow := errors.Is(err, os.ErrDeadlineExceeded) && (n > 0 || s.blocked())
		if err != nil && !slow {
			s.Abort(err)
			return
		}
	}
}

// Context ends when the socket is aborted.
func (s *Conn) Context() context.Context { return s.open }

// Abort closes the socket, which ends every call that waits on it.
func (s *Conn) Abort(cause error) {
	s.cancel(cause)
	_ = s.Close()
}
