package rabbit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// A lane counts ticks instead of timing each message.
	ticksPerTimeout = 4
	ticksUntilIdle  = 3 * ticksPerTimeout
	// refusalPause spares the broker a doomed declaration for every message.
	refusalPause = time.Second
)

var (
	errReturned = errors.New("the queue or its binding is missing")
	errRejected = errors.New("the broker rejected the message")
)

// A lane publishes to one route on a channel of its own, so that a hung or
// missing queue holds up no other. One goroutine owns it, but for the shortcut.
type lane struct {
	publisher *publisher
	route     route
	layouts   []layout // to have ready before publishing
	exchange  string
	wake      chan struct{}
	inbox     []*outgoing
	bytes     atomic.Int64
	shortcut  shortcut

	channel     *amqp.Channel // nil until needed, and after a failure
	socket      *socket       // under channel
	returns     chan amqp.Return
	whyClosed   func() error
	unconfirmed []*outgoing // oldest first
	quietTicks  int

	doubtedAt time.Time // declarations from before this do not count
	refusal   error
	refusedAt time.Time
	troubled  bool
}

func newLane(p *publisher, r route) *lane {
	l := &lane{publisher: p, route: r, wake: make(chan struct{}, 1)}
	l.layouts, l.exchange = r.way(p.conn.prefix)
	return l
}

func (l *lane) run(ctx context.Context) {
	ticker := time.NewTicker(l.publisher.conn.timeout / ticksPerTimeout)
	defer ticker.Stop()
	for {
		var confirmed <-chan struct{}
		if len(l.unconfirmed) > 0 {
			confirmed = l.unconfirmed[0].confirm.Done()
		}
		select {
		case <-l.wake:
			l.send(ctx, l.publisher.take(l))
		case <-confirmed:
			l.settle()
		case _, open := <-l.returns:
			l.interrupted(open)
		case <-ticker.C:
			if l.tick() {
				return
			}
		case <-ctx.Done():
			l.settle()
			l.fail(errClosed, l.unconfirmed...)
			l.release()
			for !l.publisher.retire(l) {
				l.fail(errClosed, l.publisher.take(l)...)
			}
			return
		}
	}
}

func (l *lane) send(ctx context.Context, batch []*outgoing) {
	if !l.route.confirmed {
		// No wait for confirms shows a backlog here, so what has gathered during
		// one write makes up the next.
		l.publisher.batches.Add(1)
		defer func() {
			l.publisher.batches.Add(-1)
			l.publisher.conn.publishing.ifUp(func(s *session) { s.socket.flush() })
		}()
	}
	for i, o := range batch {
		if err := l.awaitTurn(ctx); err != nil {
			l.fail(err, batch[i:]...)
			return
		}
		err := o.ctx.Err()
		if err == nil {
			err = l.write(l.channel, o)
		}
		if err != nil {
			l.fail(err, o)
			continue
		}
		if len(l.unconfirmed) == 0 {
			l.quietTicks = 0
		}
		if l.route.confirmed {
			l.unconfirmed = append(l.unconfirmed, o)
		} else {
			l.publisher.finish(l, nil, o)
		}
	}
}

func (l *lane) write(channel *amqp.Channel, o *outgoing) (err error) {
	key := l.publisher.conn.prefix + o.message.To.Name
	o.confirm, err = channel.PublishWithDeferredConfirm(l.exchange, key, l.route.mandatory(), false, encode(&o.message))
	return err
}

// awaitTurn returns once the lane may write. Until then its messages count
// against the publisher's budget, which is what bounds the socket's memory.
func (l *lane) awaitTurn(ctx context.Context) error {
	l.settle()
	if err := l.connect(ctx); err != nil {
		return err
	}
	if cleared := l.socket.congestion(); cleared != nil {
		select {
		case <-cleared:
		case <-ctx.Done():
			return errClosed
		}
	}
	return nil
}

// connect makes sure that the lane has a channel and its queues are ready.
func (l *lane) connect(ctx context.Context) error {
	if l.channel != nil {
		return nil
	}
	if time.Since(l.refusedAt) < refusalPause {
		return l.refusal
	}
	c := l.publisher.conn
	if err := c.topology.ensure(ctx, l.doubtedAt, l.layouts...); err != nil {
		if refused(err) {
			err = fmt.Errorf("%w: %w", driver.ErrRefused, err)
			l.refusal, l.refusedAt = err, time.Now()
			l.report(err)
		}
		return err
	}
	s, err := c.publishing.session()
	if err != nil {
		return err
	}
	l.channel, err = s.open(ctx, func(channel *amqp.Channel) error {
		if !l.route.confirmed {
			return nil
		}
		return channel.Confirm(false)
	})
	if err != nil {
		return err
	}
	// The library drops a return that nobody takes within five seconds. With a
	// buffer it can drop only a second one, and the first fails them all.
	l.returns = l.channel.NotifyReturn(make(chan amqp.Return, 1))
	l.socket, l.whyClosed = s.socket, notifyClose(l.channel)
	if !l.route.confirmed {
		l.shortcut.lend(l.channel, s.socket)
		l.report(nil) // no better news will come
	}
	return nil
}

// settle reports the confirms that have arrived, and notices a failed channel.
func (l *lane) settle() {
	l.reportAcked()
	select {
	case _, open := <-l.returns:
		l.interrupted(open)
	default:
	}
}

func (l *lane) reportAcked() {
	for len(l.unconfirmed) > 0 {
		o := l.unconfirmed[0]
		select {
		case <-o.confirm.Done():
		default:
			return
		}
		// An unroutable message is confirmed too, but its return comes first.
		// A closing channel rejects everything, and has a better reason to give.
		if len(l.returns) > 0 || !o.confirm.Acked() && l.channel.IsClosed() {
			return
		}
		// A private queue rejects only when it is lost, and then nobody waits for the message.
		if !o.confirm.Acked() && l.route.to.Kind != driver.Private {
			// A channel that found a quorum queue's leader dead never looks for the next.
			l.fail(errRejected, l.unconfirmed...)
			l.release()
			return
		}
		l.unconfirmed[0] = nil
		l.unconfirmed, l.quietTicks = l.unconfirmed[1:], 0
		l.report(nil)
		l.publisher.finish(l, nil, o)
	}
}

// interrupted handles a return, or else the closing of the channel. A return
// does not say which message it is for, so all that are unconfirmed fail.
func (l *lane) interrupted(returned bool) {
	cause := errReturned
	if !returned {
		l.reportAcked()
		cause = l.whyClosed()
	}
	if refused(cause) { // as when the user may not publish
		cause = fmt.Errorf("%w: %w", driver.ErrRefused, cause)
		l.report(cause)
	}
	if returned || notFound(cause) {
		l.doubtedAt = time.Now()
	}
	l.fail(cause, l.unconfirmed...)
	l.release()
}

// tick enforces the deadline on confirms, and reports whether the lane has
// retired for lack of use.
func (l *lane) tick() bool {
	l.settle()
	l.quietTicks++
	if len(l.unconfirmed) == 0 {
		if l.quietTicks < ticksUntilIdle || l.shortcut.usedWithin(l.publisher.conn.timeout) || !l.publisher.retire(l) {
			return false
		}
		l.report(nil)
		l.release()
		return true
	}
	l.publisher.conn.publishing.ifUp(func(s *session) {
		if s.blocked.Load() {
			l.quietTicks = 0
		}
	})
	if l.quietTicks > ticksPerTimeout {
		l.report(fmt.Errorf("publish to %s: %w", l.unconfirmed[0].message.To.Name, errNoAnswer))
		l.fail(errNoAnswer, l.unconfirmed...)
		l.release()
	}
	return false
}

func (l *lane) fail(cause error, messages ...*outgoing) {
	for _, o := range messages {
		l.publisher.finish(l, fmt.Errorf("publish to %s: %w", o.message.To.Name, cause), o)
	}
}

// release lets go of the channel without waiting for the broker.
func (l *lane) release() {
	l.shortcut.lend(nil, nil)
	if channel, returns := l.channel, l.returns; channel != nil {
		go func() { _ = channel.Close() }()
		go func() {
			for range returns { // Unread returns would stall the connection.
			}
		}()
	}
	l.channel, l.socket, l.returns, l.unconfirmed = nil, nil, nil, nil
}

// report tells Health of trouble with the route, or with nil of its end.
func (l *lane) report(cause error) {
	if cause != nil || l.troubled {
		l.troubled = cause != nil
		l.publisher.conn.troubles.set(l, cause)
	}
}
