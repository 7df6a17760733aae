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
	// maxUnconfirmed keeps a hung queue from using up its channel's credit, at which
	// the broker would stop reading the whole connection.
	maxUnconfirmed = 200
	// slowAfter is how long a sender may wait for a confirm on a channel that others
	// want, before it has to make do with the pool's slow leases.
	slowAfter = time.Second
	// busyTick is how often a sender looks at the time while it waits for confirms.
	busyTick = slowAfter / 4
	// idleTick is how long a sender lasts, at least, without a message.
	idleTick = time.Minute
)

var (
	errReturned      = errors.New("the queue or its binding is missing")
	errRejected      = errors.New("the broker rejected the message, as it does for a queue that is full")
	errSlow          = errors.New("the broker was slow to confirm, and others needed the channel")
	errOtherTooLarge = errors.New("the channel was closed over another message that is too large")
)

// A sender publishes to one route, in order, and apart from all other routes. One
// goroutine owns it, but for the atomic fields and the inbox.
type sender struct {
	publisher *publisher
	route     route
	layouts   []layout // to have ready before publishing
	exchange  string
	wake      chan struct{}
	inbox     []*outgoing
	bytes     atomic.Int64
	// invalidAt is nil while the layouts are ready. Declarations from before it do not count.
	invalidAt atomic.Pointer[time.Time]

	unwritten []*outgoing // oldest first
	lease     *lease      // nil while nothing is unconfirmed
	slow      bool        // the last confirm that it waited for did not come
	refusal   recentRefusal
}

func newSender(p *publisher, r route) *sender {
	s := &sender{publisher: p, route: r, wake: make(chan struct{}, 1)}
	s.layouts, s.exchange = r.target(p.conn.prefix)
	s.invalidAt.Store(new(time.Time))
	return s
}

// invalidate has the layouts declared again before the next message.
func (s *sender) invalidate() { s.invalidAt.Store(new(time.Now())) }

func (s *sender) run(ctx context.Context) {
	var busy, used bool // whether it waits for confirms, and has had a message since the last idle tick
	ticker := time.NewTicker(idleTick)
	defer ticker.Stop()
	for {
		var confirmed <-chan struct{}
		var returns <-chan amqp.Return
		if s.lease != nil {
			confirmed, returns = s.lease.unconfirmed[0].confirm.Done(), s.lease.returns
			if !busy {
				busy = true
				ticker.Reset(busyTick)
			}
		}
		select {
		case <-s.wake:
			used = true
			s.unwritten = append(s.unwritten, s.publisher.take(s)...)
		case <-confirmed:
		case _, open := <-returns:
			s.interrupted(open)
		case <-ticker.C:
			switch s.collectConfirms(); {
			case s.lease != nil:
				s.checkDeadline(ctx)
			case busy:
				busy = false
				ticker.Reset(idleTick)
			case used:
				used = false
			case s.publisher.removeIfIdle(s):
				return
			}
		case <-ctx.Done():
			s.collectConfirms()
			s.failUnconfirmed(errClosed)
			s.failUnwritten(errClosed)
			return
		}
		s.advance(ctx)
		// A client may use a new address for each call, so such a sender does not linger.
		if s.route.to.Kind == driver.PlainReply && s.lease == nil && !s.slow && s.publisher.removeIfIdle(s) {
			return
		}
	}
}

// advance reports the confirms that have come, and writes what may be written.
func (s *sender) advance(ctx context.Context) {
	if !s.route.confirmed && len(s.unwritten) > 0 {
		// No wait for confirms shows a backlog here, so what has gathered during
		// one write makes up the next.
		s.publisher.batches.Add(1)
		defer func() {
			s.publisher.batches.Add(-1)
			s.publisher.link.ifUp(func(current *session) { current.socket.Flush() })
		}()
	}
	for s.collectConfirms(); len(s.unwritten) > 0 && s.hasRoomFor(s.unwritten[0]); s.collectConfirms() {
		pool, err := s.awaitWritable(ctx)
		if err != nil {
			s.failUnwritten(err)
			return
		}
		o := s.unwritten[0]
		s.unwritten[0], s.unwritten = nil, s.unwritten[1:]
		if err := s.send(ctx, pool, o); err != nil {
			s.fail(err, o)
			if errors.Is(err, errNoAnswer) { // each of the others would wait as long
				s.failUnwritten(err)
			}
		}
	}
}

// hasRoomFor reports whether o may join the messages that are unconfirmed.
func (s *sender) hasRoomFor(o *outgoing) bool {
	if s.lease == nil {
		return true
	}
	pool := s.lease.pool
	othersTurn := s.lease.written >= maxUnconfirmed && pool.contended()
	return len(s.lease.unconfirmed) < maxUnconfirmed && !s.lease.alone && !s.slow && !othersTurn && pool.sizes.fits(len(o.message.Body))
}

// awaitWritable returns once the sender may write. Until then its messages count
// against the publisher's budget, which is what bounds the socket's memory.
func (s *sender) awaitWritable(ctx context.Context) (_ *channelPool, err error) {
	var current *session
	if s.lease != nil {
		current = s.lease.pool.session
	} else if err = s.declare(ctx); err == nil {
		current, err = s.publisher.link.session()
	}
	if err != nil {
		return nil, err
	}
	if cleared := current.socket.Congestion(); cleared != nil {
		select {
		case <-cleared:
		case <-ctx.Done():
			return nil, errClosed
		}
	}
	return current.pool, nil
}

// declare makes sure that the sender's layouts are ready.
func (s *sender) declare(ctx context.Context) error {
	since := s.invalidAt.Load()
	if since == nil {
		return nil
	}
	if err := s.refusal.err(); err != nil {
		return err
	}
	err := s.publisher.conn.topology.ensure(ctx, *since, s.layouts...)
	switch {
	case err == nil:
		s.invalidAt.CompareAndSwap(since, nil)
		return nil
	case refused(err):
		s.refusal = newRefusal(err)
		return s.refusal.cause
	case notFound(err) || errors.Is(err, errNoAnswer):
		return stuck(err)
	}
	return err
}

// send writes o. Unless it returns an error, the sender gives o its result later.
func (s *sender) send(ctx context.Context, pool *channelPool, o *outgoing) error {
	if err := errors.Join(o.ctx.Err(), checkFrame(&o.message, pool.session)); err != nil {
		return err
	}
	fits := pool.sizes.fits(len(o.message.Body))
	if fits && !s.route.confirmed {
		err := pool.shared.send(ctx, s, o)
		if err == nil {
			s.publisher.finish(s, o, nil)
		}
		return err
	}
	if s.lease == nil {
		fresh, err := pool.sizes.try(len(o.message.Body))
		if err != nil {
			return err
		}
		if s.lease, err = pool.lease(ctx, s.slow, fresh); err != nil {
			return err
		}
		s.lease.alone = !fits
	}
	if err := s.write(s.lease.sendChannel, o); err != nil {
		s.interrupted(false) // only a channel that is closing fails a write
		return err
	}
	s.lease.written++
	s.lease.unconfirmed = append(s.lease.unconfirmed, o)
	return nil
}

func (s *sender) write(channel *sendChannel, o *outgoing) (err error) {
	key := routingKey(s.publisher.conn.prefix, &o.message)
	o.confirm, err = channel.PublishWithDeferredConfirm(s.exchange, key, s.route.mandatory(), false, encode(&o.message))
	return err
}

// collectConfirms reports the confirms that have arrived, and notices a failed channel.
func (s *sender) collectConfirms() {
	if s.lease == nil {
		return
	}
	if rejected := s.reportAcked(); rejected {
		// The channel goes too: one that found a quorum queue's leader dead never
		// looks for the next.
		s.failUnconfirmed(stuck(errRejected))
		return
	}
	if len(s.lease.unconfirmed) == 0 {
		s.lease.release()
		s.lease = nil
		return
	}
	select {
	case _, open := <-s.lease.returns:
		s.interrupted(open)
	default:
	}
}

// reportAcked stops at the first message that is not known to have arrived, and
// reports whether that was rejected.
func (s *sender) reportAcked() (rejected bool) {
	for len(s.lease.unconfirmed) > 0 {
		o := s.lease.unconfirmed[0]
		select {
		case <-o.confirm.Done():
		default:
			return false
		}
		// An unroutable message is confirmed too, but its return comes first.
		// A closing channel rejects everything, and has a better reason to give.
		if len(s.lease.returns) > 0 || !o.confirm.Acked() && s.lease.IsClosed() {
			return false
		}
		s.slow, s.lease.heardAt = false, time.Now()
		if s.lease.alone {
			s.lease.pool.sizes.accepted(len(o.message.Body))
		}
		// A private queue rejects only when it is lost, and then nobody waits for the message.
		// A client's own queue may reject what it likes.
		if !o.confirm.Acked() && s.route.to.Kind != driver.Private && s.route.to.Kind != driver.PlainReply {
			return true
		}
		s.lease.unconfirmed[0], s.lease.unconfirmed = nil, s.lease.unconfirmed[1:]
		s.publisher.finish(s, o, nil)
	}
	return false
}

// interrupted handles a return, or else the closing of the channel. A return
// does not say which message it is for, so all that are unconfirmed fail.
func (s *sender) interrupted(returned bool) {
	cause := errReturned
	if !returned {
		s.reportAcked()
		cause = s.lease.whyClosed()
	}
	if returned || notFound(cause) {
		s.invalidate()
	}
	if limit, ok := s.lease.pool.sizes.learn(cause); ok {
		for _, o := range s.lease.unconfirmed {
			if size := len(o.message.Body); size > limit {
				s.fail(tooLarge(size, limit), o)
			} else {
				s.fail(errOtherTooLarge, o)
			}
		}
		s.lease.unconfirmed = nil
	} else if refused(cause) { // as when the user may not publish
		cause = fmt.Errorf("%w: %w", driver.ErrRefused, cause)
	}
	s.failUnconfirmed(cause)
}

// checkDeadline gives up on confirms that are late.
func (s *sender) checkDeadline(ctx context.Context) {
	pool := s.lease.pool
	switch silence := time.Since(s.lease.heardAt); {
	case pool.session.blocked.Load():
		s.lease.heardAt = time.Now()
	case silence > s.publisher.conn.timeout:
		cause := errNoAnswer
		if pool.responds(ctx) {
			cause = stuck(cause)
		}
		s.slow = true
		s.failUnconfirmed(cause)
		s.failUnwritten(cause)
	case silence > slowAfter && !s.lease.slow && pool.contended():
		s.slow = true
		s.failUnconfirmed(errSlow)
	}
}

// failUnconfirmed fails the unconfirmed messages, and discards their channel.
func (s *sender) failUnconfirmed(cause error) {
	if s.lease != nil {
		s.lease.discard()
		s.fail(cause, s.lease.unconfirmed...)
		s.lease = nil
	}
}

func (s *sender) failUnwritten(cause error) {
	s.fail(cause, append(s.unwritten, s.publisher.take(s)...)...)
	s.unwritten = nil
}

func (s *sender) fail(cause error, messages ...*outgoing) {
	for _, o := range messages {
		s.publisher.finish(s, o, fmt.Errorf("publish to %s: %w", o.message.To.Name, cause))
	}
}
