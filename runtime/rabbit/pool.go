package rabbit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// poolSize bounds the channels that wait for confirms at one time.
	poolSize = 64
	// outsidePool leaves room under channel_max for the shared channel, for a ping,
	// and for one whose number the library has yet to release.
	outsidePool = 3
	// hungAfter is how long a channel may take to close. The broker's side of one can
	// wait for a hung queue for a minute, and answers nothing meanwhile.
	hungAfter = 2 * time.Second
)

var errChannelsHung = errors.New("hung queues had taken up the channels")

// A channelPool holds the channels of one publishing session. A sender leases one
// for as long as it waits for confirms, so that an error, a return or a hung queue
// concerns no other destination.
type channelPool struct {
	conn    *conn
	session *session
	sizes   sizeLimit
	shared  sharedChannel
	idle    chan *sendChannel // has room for every lease
	pings   singleflight.Group

	leases *semaphore.Weighted
	// slowLeases keep half of the leases from senders whose queues may be hung.
	slowLeases *semaphore.Weighted
	waiting    atomic.Int32 // senders that want a lease
	// unhung counts down the other half, for each channel of theirs that is hung.
	unhung atomic.Int64
}

// A sendChannel is a channel of the publishing connection.
type sendChannel struct {
	*amqp.Channel
	returns   chan amqp.Return
	whyClosed func() error
	raises    int32 // of the size limit, before it was opened
}

// A lease is a sender's sole use of a channel in confirm mode. It ends with release
// or discard.
type lease struct {
	*sendChannel
	pool *channelPool
	slow bool // whether it is one of the slowLeases

	unconfirmed []*outgoing // oldest first
	written     int
	alone       bool      // the unconfirmed message may be too large, so none may follow it
	heardAt     time.Time // of the latest confirm
}

func newChannelPool(c *conn, s *session) *channelPool {
	size := int64(max(1, min(poolSize, int(s.conn.Config.ChannelMax)-outsidePool)))
	p := &channelPool{
		conn: c, session: s, idle: make(chan *sendChannel, size),
		leases: semaphore.NewWeighted(size), slowLeases: semaphore.NewWeighted(max(1, size/2)),
	}
	p.shared.pool = p
	p.unhung.Store(size - size/2)
	return p
}

// contended reports whether a sender is waiting for a channel.
func (p *channelPool) contended() bool { return p.waiting.Load() > 0 }

// usable reports whether c is open, and has the broker's current size limit.
func (p *channelPool) usable(c *sendChannel) bool {
	return c != nil && !c.IsClosed() && c.raises == p.sizes.raises.Load()
}

// lease waits for a channel. With fresh it is a new one.
func (p *channelPool) lease(ctx context.Context, slow, fresh bool) (*lease, error) {
	if err := p.acquire(ctx, slow); err != nil {
		return nil, err
	}
	l := &lease{pool: p, slow: slow}
	select {
	case l.sendChannel = <-p.idle:
	default:
	}
	if fresh || !p.usable(l.sendChannel) {
		var err error
		if l.sendChannel, err = p.open(ctx, l.sendChannel, true); err != nil {
			l.end()
			return nil, err
		}
	}
	l.heardAt = time.Now()
	return l, nil
}

func (p *channelPool) acquire(ctx context.Context, slow bool) error {
	if !slow && p.leases.TryAcquire(1) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.session.timeout, errNoAnswer)
	defer cancel()
	if slow && p.slowLeases.Acquire(ctx, 1) != nil {
		return stuck(context.Cause(ctx))
	}
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	if p.leases.Acquire(ctx, 1) != nil {
		if slow {
			p.slowLeases.Release(1)
		}
		return context.Cause(ctx)
	}
	return nil
}

// open returns a new channel, after closing the one that it replaces, if any.
func (p *channelPool) open(ctx context.Context, replaced *sendChannel, confirms bool) (*sendChannel, error) {
	c := &sendChannel{raises: p.sizes.raises.Load()}
	err := p.call(ctx, p.session.timeout, func() (err error) {
		if replaced != nil {
			_ = replaced.Close()
		}
		if c.Channel, err = p.session.conn.Channel(); err != nil {
			return err
		}
		// The library drops a return that nobody takes within five seconds. With a
		// buffer it can drop only a second one, and the first fails them all.
		c.returns, c.whyClosed = c.NotifyReturn(make(chan amqp.Return, 1)), notifyClose(c.Channel)
		if confirms {
			return c.Confirm(false)
		}
		return nil
	}, func() { _ = c.Close() })
	if err != nil {
		return nil, err
	}
	return c, nil
}

// responds reports whether the broker answers on this connection, whatever its
// queues do.
func (p *channelPool) responds(ctx context.Context) bool {
	return p.call(ctx, p.session.timeout/2, func() error {
		<-p.pings.DoChan("", func() (any, error) {
			if channel, err := p.session.conn.Channel(); err == nil {
				go channel.Close()
			}
			return nil, nil
		})
		return nil
	}, nil) == nil
}

// call is callWithin for a call that involves no queue. If that takes too long, the
// connection itself counts as failing until it returns.
func (p *channelPool) call(ctx context.Context, limit time.Duration, call func() error, undo func()) error {
	running, returned := context.WithCancel(context.Background())
	err := callWithin(ctx, limit, func() error {
		defer returned()
		return call()
	}, undo)
	if errors.Is(err, errNoAnswer) {
		p.conn.failures.set(running, fmt.Errorf("publish: %w", err))
		context.AfterFunc(running, func() { p.conn.failures.set(running, nil) })
	}
	return err
}

func (l *lease) end() {
	l.pool.leases.Release(1)
	if l.slow {
		l.pool.slowLeases.Release(1)
	}
}

// release keeps the channel for the next lease. Everything on it has been confirmed.
func (l *lease) release() {
	l.pool.idle <- l.sendChannel
	l.end()
}

// discard closes the channel without waiting for the broker. The lease ends when the
// broker has answered.
func (l *lease) discard() {
	closed := make(chan struct{})
	go func() {
		for range l.returns { // Unread returns would stall the connection.
		}
	}()
	go func() {
		_ = l.Close()
		l.end()
		close(closed)
	}()
	if !l.slow {
		go l.pool.awaitClose(closed)
	}
}

// awaitClose ends the session if hung channels leave none for healthy queues. In the
// next, their senders have only the slow leases.
func (p *channelPool) awaitClose(closed <-chan struct{}) {
	select {
	case <-closed:
		return
	case <-time.After(hungAfter):
	}
	defer p.unhung.Add(1)
	if p.unhung.Add(-1) <= 0 && p.responds(p.conn.life) && p.unhung.Load() <= 0 {
		p.session.socket.Abort(errChannelsHung)
	}
	<-closed
}

// A sharedChannel carries the messages of all senders that need no confirms.
type sharedChannel struct {
	pool *channelPool

	mu      sync.Mutex // held while writing, since a close would split the frames
	channel *sendChannel
	refusal recentRefusal
}

// send writes o, on a new channel if need be.
func (s *sharedChannel) send(ctx context.Context, from *sender, o *outgoing) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refusal.err(); err != nil {
		return err
	}
	if !s.pool.usable(s.channel) {
		if s.channel, err = s.pool.open(ctx, s.channel, false); err != nil {
			return err
		}
		go s.watch(s.channel)
	}
	return from.write(s.channel, o)
}

// watch tells senders of their missing queues, and learns from the channel's end.
func (s *sharedChannel) watch(channel *sendChannel) {
	c := s.pool.conn
	for returned := range channel.returns {
		to := driver.Queue{Name: strings.TrimPrefix(returned.RoutingKey, c.prefix), Kind: driver.Transient}
		c.publisher.invalidate(route{to: to})
	}
	cause := channel.whyClosed()
	if _, overLimit := s.pool.sizes.learn(cause); !overLimit && refused(cause) { // as when the user may not publish
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refusal = newRefusal(cause)
	}
}
