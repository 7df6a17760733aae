package nats

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// pullTime is how long a request for messages lasts. It cannot be withdrawn without losing
	// sight of a message that is on its way, so a pause or a stop has to wait for so long.
	pullTime = time.Second
	// answerTime is the silence after which a consumer or its leader is taken to be gone.
	answerTime = pullTime + 3*time.Second
	// pullBytes keeps what one request brings below the server's limit for a slow client.
	pullBytes = 8 << 20
	// topUpDelay lets acknowledgements add up, so that one request replaces several messages.
	topUpDelay = 5 * time.Millisecond
)

// A feed pulls the messages of one tap, and keeps their leases. The library's own consumers ask for more
// as messages are read rather than acknowledged, and cannot change their window, so this uses the protocol.
type feed struct {
	consumer *consumer
	tap      tap
	stream   string
	inbox    *natsio.Subscription

	mu     sync.Mutex
	window window
	// held has every open lease. Those that are also parked have been given back, and wait to
	// return together, when they would not come straight here again.
	held, parked leases
	// keepParked says that no other node could take them, since this one has their lock.
	keepParked bool
	// busy says that a goroutine is returning messages or repairing the tap. Nothing is pulled meanwhile.
	busy, topUpLater bool
	// doubted is when the tap came to need checking, and zero if it does not.
	doubted time.Time
	err     error
}

func newFeed(c *consumer, t tap) (f *feed, err error) {
	f = &feed{consumer: c, tap: t, stream: c.conn.names.streamOf(t.on).Name, held: leases{}, parked: leases{}}
	if f.inbox, err = c.conn.nc.Subscribe(c.conn.nc.NewInbox()+".*", f.receive); err == nil {
		err = f.inbox.SetPendingLimits(-1, -1) // The window bounds them.
	}
	return f, err
}

// address is where the server answers a request, or with 0 an acknowledgement.
func (f *feed) address(id int) string {
	return strings.TrimSuffix(f.inbox.Subject, "*") + strconv.Itoa(id)
}

// change makes a change to the feed, and then does what has become possible.
func (f *feed) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	f.advance()
}

func (f *feed) advance() {
	switch room := f.window.room(); {
	case f.busy:
	case len(f.parked) > 0 && (f.window.size > 0 || len(f.window.pulls) == 0 && !f.keepParked):
		parked := f.parked.inOrder()
		f.busy, f.parked = true, leases{}
		go func() {
			f.consumer.giveBack(f, parked)
			f.change(func() { f.busy = false })
		}()
	case room > 0 && f.doubted.IsZero():
		conn := f.consumer.conn
		id := f.window.ask(room, time.Now())
		request := fmt.Sprintf(`{"batch":%d,"expires":%d,"max_bytes":%d}`, room, pullTime, pullBytes+conn.limits.BodySize)
		conn.writer.write(jetstream.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+f.stream+"."+f.tap.config.Durable, f.address(id), request)
	}
}

func (f *feed) receive(msg *natsio.Msg) {
	meta, err := msg.Metadata()
	if err != nil {
		f.change(func() { f.hearStatus(msg) })
		return
	}
	l := &lease{msg: msg, seq: meta.Sequence.Stream, returns: int(meta.NumDelivered) - 1, renewed: time.Now()}
	f.mu.Lock()
	l.round, f.held[l] = f.window.take(), struct{}{}
	if len(f.parked) > 0 { // That may have been the last that was asked for.
		f.advance()
	}
	f.mu.Unlock()
	f.consumer.receive(f, l)
}

// hearStatus takes the server's word that an acknowledgement is done, or that a request has ended.
func (f *feed) hearStatus(msg *natsio.Msg) {
	id, _ := strconv.Atoi(msg.Subject[len(f.inbox.Subject)-1:])
	switch header := msg.Header; {
	case id == 0:
		f.window.confirm()
	case header.Get("Description") == "Consumer Deleted":
		f.doubt()
		f.dropAll() // Their numbers will be those of other messages.
	case header.Get("Nats-Pending-Messages") == "":
		f.doubt()
	default:
		f.window.ended(id)
	}
}

// end closes a lease, and reports whether it was open. Without a verb, the answer is left to the caller.
func (f *feed) end(l *lease, verb string) (open bool) {
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, open = f.held[l]; !open {
		return false
	}
	f.remove(l)
	if open = !l.lost(now); verb == "" {
		l.dropped = true
	} else if open {
		var confirmTo string
		if verb == ack && f.window.ack(now) {
			confirmTo = f.address(0)
		}
		f.consumer.conn.writer.write(l.msg.Reply, confirmTo, verb)
	}
	if 4*f.window.room() >= f.window.size {
		f.advance()
	} else if !f.topUpLater {
		f.topUpLater = true
		time.AfterFunc(topUpDelay, func() { f.change(func() { f.topUpLater = false }) })
	}
	return open
}

func (f *feed) remove(l *lease) {
	delete(f.held, l)
	delete(f.parked, l)
	f.window.release(l.round)
}

func (f *feed) park(l *lease) {
	f.change(func() {
		if _, open := f.held[l]; open {
			l.begun.Store(false)
			f.parked[l] = struct{}{}
		}
	})
}

// parkAll gives back whatever is still held, and reports whether the feed has nothing more to do.
func (f *feed) parkAll() (idle bool) {
	f.change(func() {
		if !f.busy {
			for l := range f.held {
				f.parked[l] = struct{}{}
			}
		}
	})
	return f.idle()
}

func (f *feed) idle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.busy && len(f.window.pulls)+len(f.held) == 0
}

func (f *feed) lost(l *lease) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return l.lost(time.Now())
}

// dropAll leaves the messages to come again when their leases run out.
func (f *feed) dropAll() {
	for l := range f.held {
		l.dropped = true
		f.remove(l)
	}
}

// doubt has the tap checked before anything more is pulled.
func (f *feed) doubt() {
	f.doubted = time.Now()
	f.window.forget()
}

// maintain is called at each tick.
func (f *feed) maintain() {
	now := time.Now()
	if f.held.due(now) {
		for _, l := range f.held.inOrder() {
			if l.lost(now) {
				f.remove(l)
			} else {
				l.renewed = now
				f.consumer.conn.writer.write(l.msg.Reply, "", progress)
			}
		}
	}
	f.window.expire(now.Add(-pullTime - tick))
	if f.window.overdue(now.Add(-answerTime)) {
		f.doubt()
	}
	if !f.doubted.IsZero() && !f.busy {
		f.busy = true
		go f.repair()
	}
}

func (f *feed) repair() {
	began := time.Now()
	info, err := f.consumer.redeclare(f.tap)
	f.change(func() {
		f.busy, f.err = false, err
		switch {
		case err != nil || f.doubted.After(began):
		case info == nil:
			f.dropAll()
			f.doubted = time.Time{}
		// Messages that never arrived come again when their leases run out, and later ones must not overtake them.
		case f.consumer.source.Lock == "" || info.NumAckPending <= len(f.held) || began.Sub(f.doubted) > leaseTime:
			f.doubted = time.Time{}
		}
	})
}

func (f *feed) health() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}
