package rabbit

import (
	"bufio"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// linger is the longest that a write or an acknowledgement waits for company.
	linger       = 2 * time.Millisecond
	socketBuffer = 64 << 10
)

// A socket joins small writes while there is a backlog. The library flushes
// after every publish and ack, and each packet costs both sides a wake-up.
type socket struct {
	net.Conn
	reader  *bufio.Reader
	timeout time.Duration
	busy    func() bool // whether writes may linger
	blocked func() bool // whether the broker has said that it is not reading
	cause   atomic.Pointer[error]

	mu    sync.Mutex
	held  []byte
	timer *time.Timer
}

func newSocket(raw net.Conn, timeout time.Duration, busy, blocked func() bool) *socket {
	s := &socket{Conn: raw, reader: bufio.NewReaderSize(raw, socketBuffer), timeout: timeout, busy: busy, blocked: blocked}
	s.timer = time.AfterFunc(time.Hour, s.flush)
	s.timer.Stop()
	return s
}

// Read cuts the socket on failure, since the library cannot shut down while
// one of its writes is stuck.
func (s *socket) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if err != nil {
		s.cut(err)
		return n, *s.cause.Load()
	}
	return n, nil
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch hold := s.busy(); {
	case len(s.held)+len(p) > socketBuffer || len(s.held) == 0 && !hold:
		s.sendHeld()
		s.send(p)
	case hold:
		if len(s.held) == 0 {
			s.timer.Reset(linger)
		}
		s.held = append(s.held, p...)
	default:
		s.held = append(s.held, p...)
		s.sendHeld()
	}
	if cause := s.cause.Load(); cause != nil {
		return 0, *cause
	}
	return len(p), nil
}

func (s *socket) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendHeld()
}

func (s *socket) sendHeld() {
	if len(s.held) > 0 {
		s.timer.Stop()
		s.send(s.held)
		s.held = s.held[:0]
	}
}

// send cuts the socket if the broker stops reading without having said so.
func (s *socket) send(p []byte) {
	for len(p) > 0 {
		_ = s.SetWriteDeadline(time.Now().Add(s.timeout)) // fails only if Write will
		n, err := s.Conn.Write(p)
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
	s.cause.CompareAndSwap(nil, &cause)
	_ = s.Close()
}
