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

func (a *acker) run(ctx context.Context) {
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
		a.flush()
	}
}

// flush is never called concurrently.
func (a *acker) flush() {
	a.mu.Lock()
	windows := a.waiting
	a.waiting = nil
	a.mu.Unlock()

	a.sending.Store(true)
	for _, w := range windows {
		w.flush()
	}
	a.sending.Store(false)
	for _, w := range windows {
		w.socket.flush()
	}
}

// A window tracks the unacknowledged deliveries of one channel. Tags mean
// nothing elsewhere, so acks that come after its end are dropped.
type window struct {
	acker   *acker
	channel *amqp.Channel
	socket  *socket
	// changed gets a token when there may be something to requeue.
	changed chan struct{}

	mu       sync.Mutex
	urgentAt int
	latest   uint64   // the last tag delivered
	retired  uint64   // the last that went to an AMQP consumer that has ended
	open     []uint64 // delivered, and no ack sent; ascending
	finished []uint64 // those of them that are ready for one
	returned []uint64 // those of them that are to go back to the queue

	writing sync.Mutex // an ack that follows a close would end the connection
	holding bool
	closed  bool
}

func newWindow(a *acker, channel *amqp.Channel, socket *socket) *window {
	return &window{acker: a, channel: channel, socket: socket, changed: make(chan struct{}, 1)}
}

func (w *window) setPrefetch(prefetch int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.urgentAt = max(prefetch/4, 1)
}

func (w *window) add(tag uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The library drops a delivery that comes after its consumer has ended. A multiple
	// ack must not cover it.
	for w.latest++; w.latest < tag; w.latest++ {
		w.open, w.returned, w.retired = append(w.open, w.latest), append(w.returned, w.latest), w.latest
		signal(w.changed)
	}
	w.open = append(w.open, tag)
}

// retire notes that the AMQP consumer has ended.
func (w *window) retire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.retired = w.latest
	signal(w.changed)
}

// fetched counts what the broker holds against the prefetch of the AMQP consumer.
func (w *window) fetched() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	earlier, _ := slices.BinarySearch(w.open, w.retired+1)
	return len(w.open) - earlier
}

// holdAcks keeps acknowledgements back, or sends those that were kept.
func (w *window) holdAcks(hold bool) {
	w.writing.Lock()
	w.holding = hold
	w.writing.Unlock()
	w.flush()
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
	if len(w.finished) >= w.urgentAt {
		signal(a.urgent)
	}
}

func (w *window) requeuing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.returned) > 0
}

// requeue leaves the tag to sendRequeues.
func (w *window) requeue(tag uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returned = append(w.returned, tag)
	signal(w.changed)
}

// sendRequeues leaves out the messages of a running AMQP consumer, which would come
// straight back. With together, it waits until no other message could follow them.
func (w *window) sendRequeues(together bool) {
	w.writing.Lock() // or a multiple ack could cover a tag that is no longer open
	defer w.writing.Unlock()
	for _, tag := range w.takeRequeues(together) {
		_ = w.channel.Nack(tag, false, true)
	}
}

func (w *window) takeRequeues(together bool) []uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.returned) == 0 || together && len(w.returned)+len(w.finished) < len(w.open) {
		return nil
	}
	slices.Sort(w.returned)
	due, _ := slices.BinarySearch(w.returned, w.retired+1)
	tags := w.returned[:due]
	w.returned, w.open = w.returned[due:], slices.DeleteFunc(w.open, func(tag uint64) bool {
		_, returned := slices.BinarySearch(tags, tag)
		return returned
	})
	return tags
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
	if w.closed || w.holding {
		return
	}
	through, singles := w.take()
	if through != 0 {
		_ = w.channel.Ack(through, true)
	}
	for _, tag := range singles {
		_ = w.channel.Ack(tag, false)
	}
	signal(w.changed)
}

func (w *window) closeChannel() {
	w.writing.Lock()
	w.closed = true
	w.writing.Unlock()
	_ = w.channel.Close()
}
