// Package mailbox keeps a process supplied with a private queue. The broker can
// lose one, as when the member of a cluster that holds it dies, and then keeps its
// name taken, so each successor has a new name.
package mailbox

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const prefetch = 256

// A Mailbox is one private queue after another.
type Mailbox struct {
	// Plain, if set before Run, has it get the topic's plain messages too. Otherwise it drops any
	// that a client has led there.
	Plain bool
	// OnGap, if set before Run, is called between messages whenever one may have been missed,
	// once the mailbox is receiving again.
	OnGap func()

	conn        driver.Conn
	stem, topic string
	current     atomic.Pointer[opening]
	hadQueue    bool
}

// Address is one of a mailbox's queues.
type Address struct {
	Queue string
	// Lost is closed when the queue is gone, with whatever was on its way there.
	Lost <-chan struct{}
}

// An opening is one attempt to get a queue.
type opening struct {
	done    chan struct{}
	address Address // set before done closes
	err     error   // likewise
}

// New returns a mailbox whose queues' names start with stem. If topic is not
// empty, they get its events.
func New(conn driver.Conn, stem, topic string) *Mailbox {
	m := &Mailbox{conn: conn, stem: stem, topic: topic}
	m.current.Store(&opening{done: make(chan struct{})})
	return m
}

// Address waits for Run to have a queue, or to be refused one.
func (m *Mailbox) Address(ctx context.Context) (Address, error) {
	o := m.current.Load()
	select {
	case <-o.done:
		return o.address, o.err
	case <-ctx.Done():
		return Address{}, ctx.Err()
	}
}

// Run hands each message to receive, until ctx ends. It outlasts refusals, since an
// operator can mend those.
func (m *Mailbox) Run(ctx context.Context, receive func(driver.Message)) {
	next := m.current.Load()
	_ = outage.Retry(ctx, func() error {
		this := next
		next = &opening{done: make(chan struct{})}
		return m.serve(ctx, this, next, receive)
	})
	next.err = ctx.Err()
	close(next.done)
}

var errLost = errors.New("the queue was lost")

func (m *Mailbox) serve(ctx context.Context, this, next *opening, receive func(driver.Message)) error {
	gone, lost, deliveries := make(chan struct{}), make(chan struct{}), make(chan driver.Delivery, prefetch)
	queue := driver.Queue{Name: m.stem + uuid.NewString(), Kind: driver.Private}
	var gap chan struct{}
	if m.OnGap != nil {
		gap = make(chan struct{}, 1)
	}
	consumer, err := m.conn.Consume(ctx, driver.Source{Queue: queue, Prefetch: prefetch, Topic: m.topic, Plain: m.Plain, Gone: gone, Gap: gap}, deliveries)
	this.address, this.err = Address{queue.Name, lost}, err
	close(this.done)
	if m.current.Store(this); err != nil {
		return err
	}
	defer consumer.Cancel()
	if m.hadQueue && m.OnGap != nil {
		m.OnGap()
	}
	m.hadQueue = true
	take := func(delivery driver.Delivery) {
		if m.Plain || !delivery.IsPlain() {
			receive(delivery.Message)
		}
		delivery.Ack()
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case delivery := <-deliveries:
			take(delivery)
		case <-gap:
			// What arrived before the gap goes first.
			for n := len(deliveries); n > 0 && ctx.Err() == nil; n-- {
				take(<-deliveries)
			}
			m.OnGap()
		case <-gone:
			m.current.Store(next) // first, so that those who hear of the loss wait for it
			close(lost)
			return errLost
		}
	}
	return ctx.Err()
}
