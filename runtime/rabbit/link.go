package rabbit

import (
	"context"
	"errors"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

var errDisconnected = errors.New("rabbitmq: not connected")

// A link keeps one connection alive. The library's own recovery stays off: it
// reuses channels, so a late ack could settle another message.
type link struct {
	dial    func(context.Context) (*session, error)
	tracker *outage.Tracker

	mu      sync.Mutex
	current *session      // nil while disconnected
	up      chan struct{} // closed while connected
}

func newLink(tracker *outage.Tracker, dial func(context.Context) (*session, error)) *link {
	return &link{dial: dial, tracker: tracker, up: make(chan struct{})}
}

// connect makes one attempt.
func (l *link) connect(ctx context.Context) error {
	s, err := l.dial(ctx)
	if err == nil {
		l.mu.Lock()
		l.current = s
		close(l.up)
		l.mu.Unlock()
	}
	return l.tracker.Report(err)
}

// supervise replaces each lost session until ctx ends. It outlasts refusals
// too, since an operator can mend those while the node runs.
func (l *link) supervise(ctx context.Context) {
	for {
		s, _ := l.state()
		cause := l.watch(ctx, s)
		if ctx.Err() != nil {
			return
		}
		_ = l.tracker.Report(cause)
		l.mu.Lock()
		l.current, l.up = nil, make(chan struct{})
		l.mu.Unlock()
		s.socket.Abort(cause)
		if outage.Retry(ctx, func() error { return l.connect(ctx) }) != nil {
			return
		}
	}
}

// watch follows the broker's alarms, and returns why the session ended.
func (l *link) watch(ctx context.Context, s *session) error {
	closes := s.conn.NotifyClose(make(chan *amqp.Error, 1))
	// The buffer keeps the library's reader going after watch has returned.
	alarms := s.conn.NotifyBlocked(make(chan amqp.Blocking, 8))
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case cause := <-closes:
			if cause == nil {
				cause = amqp.ErrClosed
			}
			return fmt.Errorf("connection lost: %w", cause)
		case alarm, open := <-alarms:
			s.blocked.Store(alarm.Active)
			switch {
			case !open:
				alarms = nil
			case alarm.Active:
				_ = l.tracker.Report(fmt.Errorf("blocked by the broker: %s", alarm.Reason))
			default:
				_ = l.tracker.Report(nil)
			}
		}
	}
}

func (l *link) state() (current *session, up <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current, l.up
}

// session returns the current session, or why there is none.
func (l *link) session() (*session, error) {
	if s, _ := l.state(); s != nil {
		return s, nil
	}
	if err := l.tracker.Err(); err != nil {
		return nil, err
	}
	return nil, errDisconnected
}

// await is like session, but waits for one until ctx ends.
func (l *link) await(ctx context.Context) (*session, error) {
	_, up := l.state()
	select {
	case <-up:
	case <-ctx.Done():
	}
	return l.session()
}

// ifUp calls use with the current session, if there is one.
func (l *link) ifUp(use func(*session)) {
	if s, _ := l.state(); s != nil {
		use(s)
	}
}
