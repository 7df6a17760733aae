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
	// waitingLimit bounds the bytes of all messages without a result. A sender may
	// hold no more than is left free, so a hung queue leaves half to others.
	waitingLimit = 96 << 20
	// senderAllowance is what a sender may hold however much the others do.
	senderAllowance = 64 << 10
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

// publisher hands messages to senders, within a memory budget.
type publisher struct {
	conn  *conn
	link  *link
	count atomic.Int64 // of messages without a result
	bytes atomic.Int64
	// batches counts the senders that will flush the socket when they have written all.
	batches atomic.Int32

	mu      sync.Mutex // also guards each sender's inbox
	senders map[route]*sender
}

func newPublisher(c *conn, b *Broker, client driver.Client) *publisher {
	p := &publisher{conn: c, senders: map[route]*sender{}}
	p.link = newLink(client.Logger, "rabbitmq publishing", func(ctx context.Context) (*session, error) {
		s, err := b.dial(ctx, client.Name+" (publishing)", p.busy)
		if err == nil {
			s.pool = newChannelPool(c, s)
		}
		return s, err
	})
	return p
}

func (p *publisher) busy() bool { return p.count.Load() >= backlog || p.batches.Load() > 0 }

// publish sends o, and gives it its result.
func (p *publisher) publish(o *outgoing) {
	if err := p.enqueue(o); err != nil {
		o.done(err)
	}
}

// enqueue queues o on its sender, which then owes it a result, or says why not.
func (p *publisher) enqueue(o *outgoing) error {
	if err := p.link.tracker.Err(); err != nil {
		return err
	}
	r := routeOf(&o.message)
	o.size = int64(messageOverhead + o.message.Size())
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.senders[r]
	if s == nil {
		s = newSender(p, r)
		p.senders[r] = s
		p.conn.spawn(s.run)
	}
	if p.conn.life.Err() != nil { // its sender may have emptied the inbox for the last time
		return errClosed
	}
	if held := s.bytes.Load(); held+o.size > senderAllowance && held > waitingLimit-p.bytes.Load() {
		return errBacklog
	}
	p.count.Add(1)
	p.bytes.Add(o.size)
	s.bytes.Add(o.size)
	s.inbox = append(s.inbox, o)
	signal(s.wake)
	return nil
}

// invalidate has the route's layouts declared again, if it has a sender.
func (p *publisher) invalidate(r route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.senders[r]; s != nil {
		s.invalidate()
	}
}

// take empties the sender's inbox.
func (p *publisher) take(s *sender) []*outgoing {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := s.inbox
	s.inbox = nil
	return taken
}

// removeIfIdle removes the sender, unless it has been given more to send.
func (p *publisher) removeIfIdle(s *sender) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(s.inbox) > 0 {
		return false
	}
	delete(p.senders, s.route)
	return true
}

// finish gives a message that was queued for the sender its result.
func (p *publisher) finish(s *sender, o *outgoing, err error) {
	p.count.Add(-1)
	p.bytes.Add(-o.size)
	s.bytes.Add(-o.size)
	o.done(err)
}
