package rabbit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"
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

// A channelPool holds the channels of one publishing session. A lane has one to
// itself for as long as it waits for confirms, so that an error, a return or a
// hung queue concerns no other destination.
type channelPool struct {
	conn    *conn
	session *session
	sizes   sizeLimit
	shared  sharedChannel

	leases *semaphore.Weighted
	// slowLeases keep half of the leases from lanes whose queues may be hung.
	slowLeases *semaphore.Weighted
	waiting    atomic.Int32 // lanes that want a lease
	// unhung counts down the other half, for each channel of theirs that is hung.
	unhung atomic.Int64

	mu   sync.Mutex
	idle []*sendChannel
	ping chan struct{} // closes with the broker's answer; nil if none is awaited
}

// A sendChannel is a channel of the publishing connection.
type sendChannel struct {
	*amqp.Channel
	pool      *channelPool
	returns   chan amqp.Return
	whyClosed func() error
	raises    int  // of the size limit, before it was opened
	slow      bool // whether its lease is one of slowLeases
}

func newChannelPool(c *conn, s *session) *channelPool {
	size := int64(max(1, min(poolSize, int(s.conn.Config.ChannelMax)-outsidePool)))
	p := &channelPool{conn: c, session: s, leases: semaphore.NewWeighted(size), slowLeases: semaphore.NewWeighted(max(1, size/2))}
	p.shared.pool = p
	p.unhung.Store(size - size/2)
	return p
}

// contended reports whether a lane is waiting for a channel.
func (p *channelPool) contended() bool { return p.waiting.Load() > 0 }

// lease returns a channel in confirm mode, which must be given back or discarded.
// With fresh it is a new one.
func (p *channelPool) lease(ctx context.Context, slow, fresh bool) (*sendChannel, error) {
	if err := p.awaitLease(ctx, slow); err != nil {
		return nil, err
	}
	c := p.takeIdle()
	if c == nil || fresh || c.IsClosed() || c.raises != p.sizes.raises() {
		var err error
		if c, err = p.open(ctx, c, true); err != nil {
			p.endLease(slow)
			return nil, err
		}
	}
	c.slow = slow
	return c, nil
}

func (p *channelPool) awaitLease(ctx context.Context, slow bool) error {
	if !slow && p.leases.TryAcquire(1) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.conn.timeout, errNoAnswer)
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

func (p *channelPool) endLease(slow bool) {
	p.leases.Release(1)
	if slow {
		p.slowLeases.Release(1)
	}
}

func (p *channelPool) takeIdle() (c *sendChannel) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

// open returns a new channel, after closing the one that it replaces, if any.
func (p *channelPool) open(ctx context.Context, replaced *sendChannel, confirms bool) (*sendChannel, error) {
	c, done := &sendChannel{pool: p, raises: p.sizes.raises()}, make(chan struct{})
	var err error
	go func() {
		defer close(done)
		if replaced != nil {
			_ = replaced.Close()
		}
		if c.Channel, err = p.session.conn.Channel(); err != nil {
			return
		}
		// The library drops a return that nobody takes within five seconds. With a
		// buffer it can drop only a second one, and the first fails them all.
		c.returns, c.whyClosed = c.NotifyReturn(make(chan amqp.Return, 1)), notifyClose(c.Channel)
		if confirms {
			err = c.Confirm(false)
		}
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, p.conn.timeout, errNoAnswer)
	defer cancel()
	if !p.answers(ctx, done) {
		go func() { // The library's calls cannot be cancelled.
			if <-done; err == nil {
				_ = c.Close()
			}
		}()
		return nil, context.Cause(ctx)
	}
	return c, err
}

// answers waits for a call that involves no queue, and reports whether it was done
// before ctx. If not, the connection itself is in trouble until it is.
func (p *channelPool) answers(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	}
	if p.conn.life.ctx.Err() == nil {
		p.conn.troubles.set(done, fmt.Errorf("publish: %w", errNoAnswer))
		go func() {
			<-done
			p.conn.troubles.set(done, nil)
		}()
	}
	return false
}

// responds reports whether the broker answers on this connection, whatever its
// queues do.
func (p *channelPool) responds(ctx context.Context) bool {
	p.mu.Lock()
	if p.ping == nil {
		p.ping = make(chan struct{})
		go func() {
			if channel, err := p.session.conn.Channel(); err == nil {
				defer func() { _ = channel.Close() }()
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			close(p.ping)
			p.ping = nil
		}()
	}
	answered := p.ping
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, p.conn.timeout/2)
	defer cancel()
	return p.answers(ctx, answered)
}

// giveBack ends the lease of a channel on which everything has been confirmed.
func (c *sendChannel) giveBack() {
	p, slow := c.pool, c.slow
	p.mu.Lock()
	p.idle = append(p.idle, c)
	p.mu.Unlock()
	p.endLease(slow)
}

// discard closes the channel without waiting for the broker. Its lease ends when the
// broker has answered.
func (c *sendChannel) discard() {
	closed := make(chan struct{})
	go func() {
		for range c.returns { // Unread returns would stall the connection.
		}
	}()
	go func() {
		_ = c.Close()
		c.pool.endLease(c.slow)
		close(closed)
	}()
	if !c.slow {
		go c.pool.awaitClose(closed)
	}
}

// awaitClose ends the session if hung channels leave none for healthy queues. In the
// next, their lanes have only the slow leases.
func (p *channelPool) awaitClose(closed <-chan struct{}) {
	select {
	case <-closed:
		return
	case <-time.After(hungAfter):
	}
	defer p.unhung.Add(1)
	if p.unhung.Add(-1) <= 0 && p.responds(p.conn.life.ctx) && p.unhung.Load() <= 0 {
		p.session.socket.cut(errChannelsHung)
	}
	<-closed
}
