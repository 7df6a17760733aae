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
	// slowAfter is how long a lane may wait for a confirm on a channel that others
	// want, before it has to make do with the pool's slow leases.
	slowAfter = time.Second
	// busyTick is how often a lane looks at the time while it waits for confirms.
	busyTick = slowAfter / 4
	// idleTick is how long a lane lasts, at least, without a message.
	idleTick = time.Minute
	// refusalPause spares the broker a doomed attempt for every message.
	refusalPause = time.Second
)

var (
	errReturned = errors.New("the queue or its binding is missing")
	errRejected = errors.New("the broker rejected the message, as it does for a queue that is full")
	errSlow     = errors.New("the broker was slow to confirm, and others needed the channel")
	errBeside   = errors.New("the channel was closed over another message that is too large")
)

// stuck marks a failure as the destination's own.
func stuck(cause error) error { return fmt.Errorf("%w: %w", driver.ErrStuck, cause) }

// A lane publishes to one route, in order, and apart from all other routes. One
// goroutine owns it, but for the atomic fields and the inbox.
type lane struct {
	publisher *publisher
	route     route
	layouts   []layout // to have ready before publishing
	exchange  string
	wake      chan struct{}
	inbox     []*outgoing
	bytes     atomic.Int64
	used      atomic.Bool // since the last tick
	// doubtedAt is nil while the layouts are ready. Declarations from before it do not count.
	doubtedAt atomic.Pointer[time.Time]

	unwritten   []*outgoing  // oldest first
	unconfirmed []*outgoing  // likewise
	channel     *sendChannel // nil while nothing is unconfirmed
	written     int          // on channel
	alone       bool         // the unconfirmed message may be too large, so none may follow it
	slow        bool         // the last confirm that it waited for did not come
	heardAt     time.Time

	refusal   error
	refusedAt time.Time
}

func newLane(p *publisher, r route) *lane {
	l := &lane{publisher: p, route: r, wake: make(chan struct{}, 1)}
	l.layouts, l.exchange = r.way(p.conn.prefix)
	l.doubtedAt.Store(new(time.Time))
	return l
}

// doubt has the layouts declared again before the next message.
func (l *lane) doubt() { l.doubtedAt.Store(new(time.Now())) }

func (l *lane) run(ctx context.Context) {
	ticker, busy := time.NewTicker(idleTick), false
	defer ticker.Stop()
	for {
		var confirmed <-chan struct{}
		var returns <-chan amqp.Return
		if l.channel != nil {
			confirmed, returns = l.unconfirmed[0].confirm.Done(), l.channel.returns
			if !busy {
				busy = true
				ticker.Reset(busyTick)
			}
		}
		select {
		case <-l.wake:
			l.used.Store(true)
			l.unwritten = append(l.unwritten, l.publisher.take(l)...)
		case <-confirmed:
		case _, open := <-returns:
			l.interrupted(open)
		case <-ticker.C:
			switch l.settle(); {
			case l.channel != nil:
				l.checkDeadline(ctx)
			case busy:
				busy = false
				ticker.Reset(idleTick)
			case !l.used.Swap(false) && l.publisher.retire(l):
				return
			}
		case <-ctx.Done():
			l.settle()
			l.abandon(errClosed)
			l.failUnwritten(errClosed)
			for !l.publisher.retire(l) {
				l.failUnwritten(errClosed)
			}
			return
		}
		l.advance(ctx)
	}
}

// advance reports the confirms that have come, and writes what may be written.
func (l *lane) advance(ctx context.Context) {
	if !l.route.confirmed && len(l.unwritten) > 0 {
		// No wait for confirms shows a backlog here, so what has gathered during
		// one write makes up the next.
		l.publisher.batches.Add(1)
		defer func() {
			l.publisher.batches.Add(-1)
			l.publisher.conn.publishing.ifUp(func(s *session) { s.socket.flush() })
		}()
	}
	for l.settle(); len(l.unwritten) > 0 && l.hasRoomFor(l.unwritten[0]); l.settle() {
		pool, err := l.awaitTurn(ctx)
		if err != nil {
			l.failUnwritten(err)
			return
		}
		o := l.unwritten[0]
		l.unwritten[0], l.unwritten = nil, l.unwritten[1:]
		if err := l.send(ctx, pool, o); err != nil {
			l.fail(err, o)
			if errors.Is(err, errNoAnswer) { // each of the others would wait as long
				l.failUnwritten(err)
			}
		}
	}
}

// hasRoomFor reports whether o may join the messages that are unconfirmed.
func (l *lane) hasRoomFor(o *outgoing) bool {
	if l.channel == nil {
		return true
	}
	pool := l.channel.pool
	othersTurn := l.written >= maxUnconfirmed && pool.contended()
	return len(l.unconfirmed) < maxUnconfirmed && !l.alone && !l.slow && !othersTurn && pool.sizes.fits(len(o.message.Body))
}

// awaitTurn returns once the lane may write. Until then its messages count
// against the publisher's budget, which is what bounds the socket's memory.
func (l *lane) awaitTurn(ctx context.Context) (pool *channelPool, err error) {
	if l.channel != nil {
		pool = l.channel.pool
	} else if err = l.declare(ctx); err == nil {
		pool, err = l.publisher.channels()
	}
	if err != nil {
		return nil, err
	}
	if cleared := pool.session.socket.congestion(); cleared != nil {
		select {
		case <-cleared:
		case <-ctx.Done():
			return nil, errClosed
		}
	}
	return pool, nil
}

// declare makes sure that the lane's layouts are ready.
func (l *lane) declare(ctx context.Context) error {
	since := l.doubtedAt.Load()
	if since == nil {
		return nil
	}
	if time.Since(l.refusedAt) < refusalPause {
		return l.refusal
	}
	err := l.publisher.conn.topology.ensure(ctx, *since, l.layouts...)
	switch {
	case err == nil:
		l.doubtedAt.CompareAndSwap(since, nil)
		return nil
	case refused(err):
		l.refusal, l.refusedAt = fmt.Errorf("%w: %w", driver.ErrRefused, err), time.Now()
		return l.refusal
	case notFound(err) || errors.Is(err, errNoAnswer):
		return stuck(err)
	}
	return err
}

// send writes o. Unless it returns an error, the lane sees to o's result.
func (l *lane) send(ctx context.Context, pool *channelPool, o *outgoing) error {
	if err := errors.Join(o.ctx.Err(), checkFrame(&o.message, pool.session)); err != nil {
		return err
	}
	fits := pool.sizes.fits(len(o.message.Body))
	if fits && !l.route.confirmed {
		err := pool.shared.send(ctx, l, o)
		if err == nil {
			l.publisher.finish(l, nil, o)
		}
		return err
	}
	if l.channel == nil {
		fresh, err := pool.sizes.try(len(o.message.Body))
		if err != nil {
			return err
		}
		if l.channel, err = pool.lease(ctx, l.slow, fresh); err != nil {
			l.channel = nil
			return err
		}
		l.written, l.alone, l.heardAt = 0, !fits, time.Now()
	}
	if err := l.write(l.channel, o); err != nil {
		l.interrupted(false) // only a channel that is closing fails a write
		return err
	}
	l.written++
	l.unconfirmed = append(l.unconfirmed, o)
	return nil
}

func (l *lane) write(channel *sendChannel, o *outgoing) (err error) {
	key := l.publisher.conn.prefix + o.message.To.Name
	o.confirm, err = channel.PublishWithDeferredConfirm(l.exchange, key, l.route.mandatory(), false, encode(&o.message))
	return err
}

// settle reports the confirms that have arrived, and notices a failed channel.
func (l *lane) settle() {
	if l.channel == nil {
		return
	}
	if rejected := l.reportAcked(); rejected {
		// The channel goes too: one that found a quorum queue's leader dead never
		// looks for the next.
		l.abandon(stuck(errRejected))
		return
	}
	if len(l.unconfirmed) == 0 {
		l.channel.giveBack()
		l.channel = nil
		return
	}
	select {
	case _, open := <-l.channel.returns:
		l.interrupted(open)
	default:
	}
}

// reportAcked stops at the first message that is not known to have arrived, and
// reports whether that was rejected.
func (l *lane) reportAcked() (rejected bool) {
	for len(l.unconfirmed) > 0 {
		o := l.unconfirmed[0]
		select {
		case <-o.confirm.Done():
		default:
			return false
		}
		// An unroutable message is confirmed too, but its return comes first.
		// A closing channel rejects everything, and has a better reason to give.
		if len(l.channel.returns) > 0 || !o.confirm.Acked() && l.channel.IsClosed() {
			return false
		}
		l.slow, l.heardAt = false, time.Now()
		if l.alone {
			l.channel.pool.sizes.accepted(len(o.message.Body))
		}
		// A private queue rejects only when it is lost, and then nobody waits for the message.
		if !o.confirm.Acked() && l.route.to.Kind != driver.Private {
			return true
		}
		l.unconfirmed[0], l.unconfirmed = nil, l.unconfirmed[1:]
		l.publisher.finish(l, nil, o)
	}
	return false
}

// interrupted handles a return, or else the closing of the channel. A return
// does not say which message it is for, so all that are unconfirmed fail.
func (l *lane) interrupted(returned bool) {
	cause := errReturned
	if !returned {
		l.reportAcked()
		cause = l.channel.whyClosed()
	}
	if returned || notFound(cause) {
		l.doubt()
	}
	if limit, tooLarge := l.channel.pool.sizes.learn(cause); tooLarge {
		for _, o := range l.unconfirmed {
			if size := len(o.message.Body); size > limit {
				l.fail(&driver.TooLargeError{Size: size, Limit: limit, Setting: "max_message_size"}, o)
			} else {
				l.fail(errBeside, o)
			}
		}
		l.unconfirmed = nil
	} else if refused(cause) { // as when the user may not publish
		cause = fmt.Errorf("%w: %w", driver.ErrRefused, cause)
	}
	l.abandon(cause)
}

// checkDeadline gives up on confirms that are late.
func (l *lane) checkDeadline(ctx context.Context) {
	pool := l.channel.pool
	switch silence := time.Since(l.heardAt); {
	case pool.session.blocked.Load():
		l.heardAt = time.Now()
	case silence > l.publisher.conn.timeout:
		cause := errNoAnswer
		if pool.responds(ctx) {
			cause = stuck(cause)
		}
		l.slow = true
		l.abandon(cause)
		l.failUnwritten(cause)
	case silence > slowAfter && !l.channel.slow && pool.contended():
		l.slow = true
		l.abandon(errSlow)
	}
}

// abandon fails the unconfirmed messages, and discards their channel.
func (l *lane) abandon(cause error) {
	if l.channel != nil {
		l.channel.discard()
	}
	l.fail(cause, l.unconfirmed...)
	l.channel, l.unconfirmed = nil, nil
}

func (l *lane) failUnwritten(cause error) {
	l.fail(cause, append(l.unwritten, l.publisher.take(l)...)...)
	l.unwritten = nil
}

func (l *lane) fail(cause error, messages ...*outgoing) {
	for _, o := range messages {
		l.publisher.finish(l, fmt.Errorf("publish to %s: %w", o.message.To.Name, cause), o)
	}
}
