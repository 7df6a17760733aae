package rabbit

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ackLinger is the longest that an acknowledgement waits for company. Each write
// of them costs a quorum queue a sync, in the way of the flow's next message.
const ackLinger = 20 * time.Millisecond

// acker gathers the acknowledgements of all consumers and sends them in one write.
type acker struct {
	wake    chan struct{} // some are waiting
	urgent  chan struct{} // enough are waiting to starve a consumer
	sending atomic.Bool   // makes the socket hold writes until the flush ends

	mu      sync.Mutex
	waiting []*window
}

func newAcker() *acker {
	return &acker{wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

func (a *acker) run(ctx context.Context, l *link) {
	timer := time.NewTimer(ackLinger)
	defer timer.Stop()
	for {
		select {
		case <-a.wake:
		case <-ctx.Done():
			return
		}
		timer.Reset(ackLinger)
		select {
		case <-timer.C:
		case <-a.urgent:
			timer.Stop()
		}
		if s, err := l.await(ctx); err == nil {
			a.flush(s)
		}
	}
}

// flush is never called concurrently.
func (a *acker) flush(s *session) {
	a.mu.Lock()
	windows := a.waiting
	a.waiting = nil
	a.mu.Unlock()

	a.sending.Store(true)
	for _, w := range windows {
		w.flush()
	}
	a.sending.Store(false)
	s.socket.flush()
}

// A window tracks the unacknowledged deliveries of one channel. Tags mean
// nothing elsewhere, so acks that come after its end are dropped.
type window struct {
	acker    *acker
	channel  *amqp.Channel
	urgentAt int
	flushed  chan struct{}
	withheld uint64 // the tag that Cancel kept from being passed on, or 0

	mu       sync.Mutex
	open     []uint64 // passed on, and no ack sent; ascending
	finished []uint64 // those of them that are ready for one
	returned []uint64 // those of them that are to go back to the queue

	writing sync.Mutex // an ack that follows a close would end the connection
	closed  bool
}

func newWindow(a *acker, channel *amqp.Channel, prefetch int) *window {
	return &window{acker: a, channel: channel, urgentAt: max(prefetch/4, 1), flushed: make(chan struct{}, 1)}
}

func (w *window) add(tag uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(w.open, tag)
}

// withhold undoes the latest add. No later tag is ever acknowledged, so no
// multiple ack can cover this one.
func (w *window) withhold(tag uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open, w.withheld = w.open[:len(w.open)-1], tag
}

func (w *window) empty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.open) == 0
}

func (w *window) ack(tag uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = append(w.finished, tag)
	a := w.acker
	if len(w.finished) == 1 {
		a.mu.Lock()
		a.waiting = append(a.waiting, w)
		a.mu.Unlock()
		signal(a.wake)
	}
	if len(w.finished) == w.urgentAt {
		signal(a.urgent)
	}
}

// giveBack leaves the tag to sendReturns, which waits until the broker has
// cancelled the consumer. Before that, the message would come straight back.
func (w *window) giveBack(tag uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returned = append(w.returned, tag)
	signal(w.flushed)
}

func (w *window) sendReturns() {
	w.writing.Lock() // or a multiple ack could cover a tag that is no longer open
	defer w.writing.Unlock()
	w.mu.Lock()
	tags := w.returned
	slices.Sort(tags)
	w.returned, w.open = nil, slices.DeleteFunc(w.open, func(tag uint64) bool {
		_, returned := slices.BinarySearch(tags, tag)
		return returned
	})
	w.mu.Unlock()
	for _, tag := range tags {
		_ = w.channel.Nack(tag, false, true)
	}
}

// take removes the finished tags. It returns the last of those that no open tag
// precedes, or 0, and the others.
func (w *window) take() (through uint64, singles []uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.finished)
	kept := w.open[:0]
	for _, tag := range w.open {
		switch _, finished := slices.BinarySearch(w.finished, tag); {
		case !finished:
			kept = append(kept, tag)
		case len(kept) == 0:
			through = tag
		default:
			singles = append(singles, tag)
		}
	}
	w.open, w.finished = kept, w.finished[:0]
	return through, singles
}

// flush ignores errors: they mean that the channel is lost, and its messages
// will be delivered again.
func (w *window) flush() {
	w.writing.Lock()
	defer w.writing.Unlock()
	through, singles := w.take()
	if w.closed {
		return
	}
	if through != 0 {
		_ = w.channel.Ack(through, true)
	}
	for _, tag := range singles {
		_ = w.channel.Ack(tag, false)
	}
	signal(w.flushed)
}

func (w *window) close() {
	w.writing.Lock()
	w.closed = true
	w.writing.Unlock()
	_ = w.channel.Close()
}
