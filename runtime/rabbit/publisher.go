package rabbit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// waitingLimit bounds the bytes of all messages without a result. A lane may
	// hold no more than is left free, so a hung queue leaves half to others.
	waitingLimit = 96 << 20
	// laneAllowance is what a lane may hold however much the others do.
	laneAllowance = 64 << 10
	// messageOverhead is roughly what tracking one message costs in memory.
	messageOverhead = 512
	// backlog is the number of unconfirmed messages from which writes linger.
	// With fewer, waiting costs more than the saved packets gain.
	backlog = 16
)

var errBacklog = errors.New("rabbitmq: too much is waiting to be sent")

// outgoing is a message between Publish and its result.
type outgoing struct {
	ctx     context.Context
	message driver.Message
	done    func(error)
	size    int64
	confirm *amqp.DeferredConfirmation
}

// publisher hands messages to lanes, within a memory budget.
type publisher struct {
	conn  *conn
	count atomic.Int64 // of messages without a result
	bytes atomic.Int64
	// batches counts the lanes that will flush the socket when they have written all.
	batches atomic.Int32
	pool    atomic.Pointer[channelPool] // of the latest session that was used

	mu    sync.Mutex // also guards each lane's inbox
	lanes map[route]*lane
}

func (p *publisher) busy() bool { return p.count.Load() >= backlog || p.batches.Load() > 0 }

// publish sees to it that o gets its result.
func (p *publisher) publish(o *outgoing) {
	if err := p.conn.publishing.tracker.Err(); err != nil {
		o.done(err)
		return
	}
	m := &o.message
	o.size = int64(messageOverhead + m.Size())
	r := routeOf(m)
	if !r.confirmed && p.sendInline(r, o) {
		o.done(nil)
	} else if err := p.admit(r, o); err != nil {
		o.done(err)
	}
}

func (p *publisher) sendInline(r route, o *outgoing) bool {
	l := p.lane(r)
	return l != nil && l.sendInline(o)
}

// lane returns nil if the route has none.
func (p *publisher) lane(r route) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lanes[r]
}

// channels returns the pool of the current session.
func (p *publisher) channels() (*channelPool, error) {
	for {
		pool := p.pool.Load()
		s, err := p.conn.publishing.session()
		if err != nil {
			return nil, err
		}
		if pool != nil && pool.session == s {
			return pool, nil
		}
		p.pool.CompareAndSwap(pool, newChannelPool(p.conn, s))
	}
}

// admit queues o on its lane, which then owes it a result, or says why not.
func (p *publisher) admit(r route, o *outgoing) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.lanes[r]
	if l == nil {
		l = newLane(p, r)
		if !p.conn.life.run(l.run) {
			return errClosed
		}
		p.lanes[r] = l
	}
	if held := l.bytes.Load(); held+o.size > laneAllowance && held > waitingLimit-p.bytes.Load() {
		return errBacklog
	}
	p.count.Add(1)
	p.bytes.Add(o.size)
	l.bytes.Add(o.size)
	l.inbox = append(l.inbox, o)
	signal(l.wake)
	return nil
}

// take empties the lane's inbox.
func (p *publisher) take(l *lane) []*outgoing {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := l.inbox
	l.inbox = nil
	return taken
}

// retire removes the lane, unless it has been given more to send.
func (p *publisher) retire(l *lane) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(l.inbox) > 0 {
		return false
	}
	delete(p.lanes, l.route)
	return true
}

// finish gives messages that were admitted to the lane their result.
func (p *publisher) finish(l *lane, err error, messages ...*outgoing) {
	for _, o := range messages {
		p.count.Add(-1)
		p.bytes.Add(-o.size)
		l.bytes.Add(-o.size)
		o.done(err)
	}
}

// signal leaves a token in a channel with a buffer of one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
