package nats

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/runtime/internal/serial"
)

// leaseTime is how long after a node's death its messages are delivered again.
const leaseTime = 10 * time.Second

// The answers to a delivery.
const (
	ack      = "+ACK"
	nak      = "-NAK"
	progress = "+WPI"
)

func nakUntil(due time.Time) string {
	return fmt.Sprintf(`%s {"delay":%d}`, nak, max(time.Until(due), 1))
}

// A writer writes in order for those who must not block, since the library does when the socket is full.
type writer struct {
	nc    *natsio.Conn
	queue serial.Queue
}

func (w *writer) do(write func()) { w.queue.Add(math.MaxInt, write) }

// answer may get lost, and the message is then delivered again.
func (w *writer) answer(address, verb, confirmTo string) {
	w.do(func() { _ = w.nc.PublishMsg(&natsio.Msg{Subject: address, Reply: confirmTo, Data: []byte(verb)}) })
}

// leases are the deliveries that a connection holds.
type leases struct {
	writer *writer
	mu     sync.Mutex
	held   map[*lease]struct{}
	// dropped were held when the connection broke, and are given back once it is restored.
	dropped []*lease
}

type lease struct {
	address string
	// seq is the message's place in its stream.
	seq     uint64
	renewed time.Time
	// release makes room in the window of the lease's feed. It may return a subject on which the
	// server is to confirm an acknowledgement.
	release func(acked bool) (confirmTo string)
	// parkedBy is the feed that has given the message back, while that waits for the others.
	parkedBy *feed
	lost     atomic.Bool
}

func (ls *leases) add(l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.held[l] = struct{}{}
}

// end answers for a lease, unless it has ended.
func (ls *leases) end(l *lease, verb string) {
	ls.mu.Lock()
	_, held := ls.held[l]
	delete(ls.held, l)
	ls.mu.Unlock()
	if held {
		ls.writer.answer(l.address, verb, l.release(verb == ack))
	}
}

// park keeps a message that has been given back until unpark. The server delivers such messages in
// the order of their return, so only returning them together keeps their order.
func (ls *leases) park(l *lease, by *feed) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.parkedBy = by
}

// unpark gives back the messages of a consumer on the server.
func (ls *leases) unpark(pullSubject string) {
	for _, l := range ls.take(func(l *lease) bool { return l.parkedBy != nil && l.parkedBy.pullSubject == pullSubject }) {
		ls.writer.answer(l.address, nak, "")
	}
}

// take ends the leases that match, and returns them in the order of their streams.
func (ls *leases) take(match func(*lease) bool) (taken []*lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.held {
		if match(l) {
			taken = append(taken, l)
			l.lost.Store(true)
			delete(ls.held, l)
		}
	}
	slices.SortFunc(taken, func(a, b *lease) int { return cmp.Compare(a.seq, b.seq) })
	return taken
}

// dropAll ends every lease.
func (ls *leases) dropAll() {
	dropped := ls.take(func(*lease) bool { return true })
	for _, l := range dropped {
		l.release(false)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.dropped = append(ls.dropped, dropped...)
}

// returnDropped saves the wait for their leases to run out.
func (ls *leases) returnDropped() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.dropped {
		ls.writer.answer(l.address, nak, "")
	}
	ls.dropped = nil
}

// renew extends all leases if any is old, and in order. They then also run out in that order.
func (ls *leases) renew(now time.Time) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	all, due := make([]*lease, 0, len(ls.held)), false
	for l := range ls.held {
		all, due = append(all, l), due || now.Sub(l.renewed) > leaseTime/4
	}
	if !due {
		return
	}
	slices.SortFunc(all, func(a, b *lease) int { return cmp.Compare(a.seq, b.seq) })
	for _, l := range all {
		l.renewed = now
		ls.writer.answer(l.address, progress, "")
	}
}
