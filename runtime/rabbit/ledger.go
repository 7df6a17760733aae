package rabbit

import (
	"context"
	"math"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/rabbit/internal/socket"
)

// An outcome is what the application has made of a delivery.
type outcome uint8

const (
	running  outcome = iota // nothing yet
	finished                // it is to be acknowledged
	returned                // it is to go back to the queue
)

type unsettled struct {
	tag     uint64
	outcome outcome
}

// A tagRange is the delivery tags above after, up to and including through.
type tagRange struct{ after, through uint64 }

var everyTag = tagRange{0, math.MaxUint64}

func (r tagRange) has(tag uint64) bool { return r.after < tag && tag <= r.through }

// A ledger records the deliveries of one channel until it has settled them, which is
// to send an ack or a nack. Tags mean nothing elsewhere, so outcomes that come after
// the channel's end are dropped.
type ledger struct {
	acker   *acker
	channel *amqp.Channel
	socket  *socket.Conn
	// changed gets a token when outcomes have come that the acker does not send.
	changed chan struct{}

	mu     sync.Mutex
	latest uint64      // the last tag delivered
	open   []unsettled // in ascending order
	// The acker is hurried once urgentAt acknowledgements have gathered.
	gathered, urgentAt int

	writing sync.Mutex // an ack that follows a close would end the connection
	// flowing are the tags that the acker may acknowledge.
	flowing tagRange
}

func newLedger(a *acker, channel *amqp.Channel, socket *socket.Conn) *ledger {
	return &ledger{acker: a, channel: channel, socket: socket, changed: make(chan struct{}, 1)}
}

// add records a delivery. It reports false if one before it was never seen, which a
// multiple ack would then cover.
func (l *ledger) add(tag uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if tag != l.latest+1 {
		return false
	}
	l.latest, l.open = tag, append(l.open, unsettled{tag: tag})
	return true
}

func (l *ledger) ack(tag uint64)     { l.record(tag, finished) }
func (l *ledger) requeue(tag uint64) { l.record(tag, returned) }

func (l *ledger) record(tag uint64, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if open := l.within(tagRange{tag - 1, tag}); len(open) > 0 {
		open[0].outcome = o
	}
	if l.gathered++; l.gathered == 1 {
		l.acker.add(l)
	}
	if l.gathered >= l.urgentAt {
		signal(l.acker.urgent)
	}
}

// within returns the part of open that has the tags. It needs mu.
func (l *ledger) within(tags tagRange) []unsettled {
	above := func(tag uint64) int { return sort.Search(len(l.open), func(i int) bool { return l.open[i].tag > tag }) }
	return l.open[above(tags.after):above(tags.through)]
}

// count returns how many of the tags are unsettled, by outcome.
func (l *ledger) count(tags tagRange) (n [returned + 1]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, u := range l.within(tags) {
		n[u.outcome]++
	}
	return n
}

// held counts the tags that the broker holds against their consumer's prefetch.
func (l *ledger) held(tags tagRange) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.within(tags))
}

// ackFreely leaves the window's acknowledgements, and no others, to the acker.
func (l *ledger) ackFreely(w window) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.flowing = w.tags
	l.mu.Lock()
	l.urgentAt = max(w.prefetch/4, 1)
	l.mu.Unlock()
	l.write(l.take(l.flowing, false, math.MaxInt))
}

// flush is the acker's turn.
func (l *ledger) flush() {
	l.mu.Lock()
	l.gathered = 0
	l.mu.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	l.write(l.take(l.flowing, false, math.MaxInt))
	signal(l.changed)
}

// send settles the finished tags and, with requeue, the returned ones. It settles at
// most limit of them one by one.
func (l *ledger) send(tags tagRange, requeue bool, limit int) {
	l.writing.Lock() // or a multiple ack could cover a tag that is no longer open
	defer l.writing.Unlock()
	l.write(l.take(tags, requeue, limit))
}

// take removes what send is to settle. It returns the last finished tag that no open
// one precedes, or 0, and the others.
func (l *ledger) take(tags tagRange, requeue bool, limit int) (through uint64, singles []unsettled) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := l.open[:0]
	for _, u := range l.open {
		switch {
		case !tags.has(u.tag) || u.outcome == running || u.outcome == returned && !requeue || len(singles) == limit:
			kept = append(kept, u)
		case u.outcome == finished && len(kept)+len(singles) == 0:
			through = u.tag
		default:
			singles = append(singles, u)
		}
	}
	l.open = kept
	return through, singles
}

// write ignores errors: they mean that the channel is lost, and its messages will be
// delivered again.
func (l *ledger) write(through uint64, singles []unsettled) {
	if through != 0 {
		_ = l.channel.Ack(through, true)
	}
	for _, u := range singles {
		if u.outcome == finished {
			_ = l.channel.Ack(u.tag, false)
		} else {
			_ = l.channel.Nack(u.tag, false, true)
		}
	}
}

// ackLinger is the longest that an acknowledgement waits for company. Each write
// of them costs a quorum queue a sync, in the way of the flow's next message.
const ackLinger = 20 * time.Millisecond

// acker gathers the acknowledgements of all consumers and sends them in one write.
type acker struct {
	wake    chan struct{} // some are waiting
	urgent  chan struct{} // enough are waiting to starve a consumer
	sending atomic.Bool   // makes the socket hold writes until the flush ends

	mu      sync.Mutex
	waiting []*ledger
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

// add has a ledger flushed soon.
func (a *acker) add(l *ledger) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = append(a.waiting, l)
	signal(a.wake)
}

// flush is never called concurrently.
func (a *acker) flush() {
	a.mu.Lock()
	ledgers := a.waiting
	a.waiting = nil
	a.mu.Unlock()

	a.sending.Store(true)
	for _, l := range ledgers {
		l.flush()
	}
	a.sending.Store(false)
	for _, l := range ledgers {
		l.socket.Flush()
	}
}
