package rabbit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/rabbit/internal/socket"
)

const (
	// parallelSetups bounds the channels being set up on one connection at a time.
	parallelSetups = 64
	// spareChannels are kept open, which saves each declaration two round trips.
	spareChannels = 8
	// fewestChannels is the lowest channel_max under which waiting for one can help.
	fewestChannels = 4
)

// A session is one AMQP connection, from dial to loss.
type session struct {
	conn    *amqp.Connection
	socket  *socket.Conn
	timeout time.Duration
	slots   *semaphore.Weighted
	spare   chan *amqp.Channel
	pool    *channelPool // nil unless it is for publishing
	blocked atomic.Bool  // by a memory or disk alarm
}

// setupWeight is how many slots a setup takes, so that setups together use no more
// than a quarter of the connection's channels.
func (s *session) setupWeight() int64 {
	setups := max(int64(s.conn.Config.ChannelMax)/4, 1)
	return (parallelSetups + setups - 1) / setups
}

// consumerChannels is what setups leave, less one for a channel that is closing.
func (s *session) consumerChannels() int {
	return max(int(s.conn.Config.ChannelMax)-int(parallelSetups/s.setupWeight())-1, 1)
}

// channel returns a channel that nobody else is using.
func (s *session) channel() (*amqp.Channel, error) {
	select {
	case channel := <-s.spare:
		return channel, nil
	default:
	}
	channel, err := s.conn.Channel()
	if errors.Is(err, amqp.ErrChannelMax) {
		limit := s.conn.Config.ChannelMax
		if err = fmt.Errorf("all %d channels that channel_max allows a connection are in use", limit); limit < fewestChannels {
			err = refusal{fmt.Errorf("%w: raise it to 16 or more", err)}
		}
	}
	return channel, err
}

// open returns a channel on which setup has succeeded. A setup that takes too long
// costs only its channel, so one hung queue never costs the connection.
func (s *session) open(ctx context.Context, setup func(*amqp.Channel) error) (*amqp.Channel, error) {
	if s.slots.Acquire(ctx, s.setupWeight()) != nil {
		return nil, context.Cause(ctx)
	}
	defer s.slots.Release(s.setupWeight())
	var channel *amqp.Channel
	err := callWithin(ctx, s.timeout, func() (err error) {
		if channel, err = s.channel(); err != nil {
			return err
		}
		if err = setup(channel); err != nil {
			go channel.Close()
		}
		return err
	}, func() { _ = channel.Close() })
	if err != nil {
		return nil, err
	}
	return channel, nil
}

// withChannel runs use on a channel of its own, since any error closes a channel.
func (s *session) withChannel(ctx context.Context, use func(*amqp.Channel) error) error {
	channel, err := s.open(ctx, use)
	if err != nil {
		return err
	}
	select {
	case s.spare <- channel:
	default:
		go channel.Close()
	}
	return nil
}

// close ends the connection in order, if the broker is reading it.
func (s *session) close() {
	if !s.blocked.Load() {
		_ = s.conn.Close()
	}
	s.abort()
}

// abort ends the connection without waiting for the broker.
func (s *session) abort() { s.socket.Abort(errClosed) }

// notifyClose returns a function that tells why the channel has closed.
func notifyClose(channel *amqp.Channel) func() error {
	closes := channel.NotifyClose(make(chan *amqp.Error, 1))
	return func() error {
		if cause := <-closes; cause != nil {
			return fmt.Errorf("channel lost: %w", cause)
		}
		return amqp.ErrClosed
	}
}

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

func newLink(logger *slog.Logger, name string, dial func(context.Context) (*session, error)) *link {
	return &link{dial: dial, tracker: outage.NewTracker(logger, name), up: make(chan struct{})}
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
	return nil, cmp.Or(l.tracker.Err(), errDisconnected)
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

// sleep waits for d, unless ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// callWithin waits for a call that cannot be cancelled, as the library's cannot, until
// ctx ends or the limit has passed. The call is then left to finish alone. If it
// succeeds after all, undo follows it, unless that is nil.
func callWithin(ctx context.Context, limit time.Duration, call func() error, undo func()) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	result := make(chan error)
	go func() {
		err := call()
		select {
		case result <- err:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo()
			}
		}
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// signal leaves a token in a channel with a buffer of one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
