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
	// pullTime is how long a request for messages lasts. The server says when it is over, so
	// silence beyond that shows that the consumer or its leader is gone.
	pullTime = 4 * time.Second
	// pullBytes keeps what one request brings below the server's limit for a slow client.
	pullBytes = 8 << 20
	// topUpDelay lets acknowledgements add up, so that one request replaces several messages.
	topUpDelay = 5 * time.Millisecond
)

// A feed pulls the messages of one tap. The library's own consumers ask for more as messages are
// read rather than as they are acknowledged, and cannot change their window, so this uses the protocol.
type feed struct {
	consumer    *consumer
	tap         tap
	stream      string
	pullSubject string

	mu     sync.Mutex
	window window
	// inbox is where messages come, and is nil while none are wanted.
	inbox *natsio.Subscription
	// topUpDue says that a call of adjust is on its way, and topUpLater that a timer for one is running.
	topUpDue, topUpLater bool
	// suspect stops the pulling until the tap has been declared again.
	suspect, repairing bool
	err                error
}

func newFeed(c *consumer, t tap) *feed {
	stream := c.conn.names.streamOf(t.on).Name
	return &feed{consumer: c, tap: t, stream: stream, pullSubject: jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + stream + "." + t.config.Durable}
}

// resize starts a new window. What is given back after a change to 0 does not come here again.
func (f *feed) resize(size int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.window.resize(size)
	if size == 0 {
		f.closeInbox()
	}
	f.topUp()
}

// closeInbox makes the server drop the inbox's requests. Messages on their way still come.
func (f *feed) closeInbox() {
	if inbox := f.inbox; inbox != nil {
		f.inbox = nil
		f.window.forget()
		f.consumer.conn.writer.do(func() {
			if inbox.Drain() != nil {
				_ = inbox.Unsubscribe() // There is no connection, so nothing is on its way.
			}
			// Asking about the consumer has the server drop them now. If 2.9 finds out only as it
			// delivers a message again, that message waits for a lease, and another comes twice.
			nc := f.consumer.conn.nc
			_ = nc.PublishRequest(strings.Replace(f.pullSubject, "MSG.NEXT", "INFO", 1), nc.NewInbox(), nil)
		})
	}
}

func (f *feed) topUp() {
	if !f.topUpDue && !f.suspect && f.window.room() > 0 {
		f.topUpDue = true
		f.consumer.conn.writer.do(f.pull)
	}
}

// pull asks for as many messages as there is room for. It runs on the writer.
func (f *feed) pull() {
	conn := f.consumer.conn
	f.mu.Lock()
	room, inbox := f.window.room(), f.inbox
	if f.topUpDue = false; room == 0 || f.suspect {
		f.mu.Unlock()
		return
	}
	if inbox == nil {
		f.mu.Unlock()
		f.openInbox()
		return
	}
	f.window.pulls = append(f.window.pulls, pull{room, time.Now()})
	f.mu.Unlock()
	request := fmt.Appendf(nil, `{"batch":%d,"expires":%d,"max_bytes":%d}`, room, pullTime, pullBytes+conn.limits.BodySize)
	_ = conn.nc.PublishRequest(f.pullSubject, inbox.Subject, request) // A request that is lost expires.
}

func (f *feed) openInbox() {
	conn := f.consumer.conn
	inbox, err := conn.nc.Subscribe(conn.nc.NewInbox(), f.receive)
	if err != nil {
		return // The connection is closed.
	}
	_ = inbox.SetPendingLimits(-1, -1) // The window bounds them.
	conn.leases.unpark(f.pullSubject)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.inbox = inbox; f.window.size == 0 {
		f.closeInbox()
	}
	f.topUp()
}

func (f *feed) receive(msg *natsio.Msg) {
	f.mu.Lock()
	current := msg.Sub == f.inbox
	if msg.Reply == "" {
		if current {
			f.hearStatus(msg.Header)
		}
		f.mu.Unlock()
		return
	}
	round := f.window.round
	if f.window.held++; current {
		f.window.spend(1)
	}
	f.mu.Unlock()
	f.consumer.receive(f, msg, func(acked bool) string { return f.release(round, acked) })
}

// hearStatus takes the server's word that an acknowledgement is done, or that a request has ended.
func (f *feed) hearStatus(header natsio.Header) {
	switch unfilled, err := strconv.Atoi(header.Get("Nats-Pending-Messages")); {
	case len(header) == 0:
		f.window.confirm()
	case err != nil || strings.Contains(header.Get("Description"), "Consumer Deleted"):
		f.doubt()
	default:
		f.window.spend(unfilled)
	}
	f.topUp()
}

func (f *feed) release(round int, acked bool) (confirmTo string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if acked && f.inbox != nil && f.window.ack(time.Now()) {
		confirmTo = f.inbox.Subject
	}
	if round != f.window.round {
		return confirmTo
	}
	if f.window.held--; 4*f.window.room() >= f.window.size {
		f.topUp()
	} else if !f.topUpLater {
		f.topUpLater = true
		time.AfterFunc(topUpDelay, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.topUpLater = false
			f.topUp()
		})
	}
	return confirmTo
}

// doubt drops the requests that are out, and has the tap checked before any more are made.
func (f *feed) doubt() {
	f.suspect = true
	f.closeInbox()
}

// maintain is called at each tick, and with reconnected after an outage.
func (f *feed) maintain(now time.Time, reconnected bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.window.overdue(now.Add(-pullTime-tick)) || reconnected {
		f.doubt()
	}
	if f.suspect && !f.repairing {
		f.repairing = true
		go f.repair()
	}
}

func (f *feed) repair() {
	err := f.consumer.redeclare(f.tap)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.repairing, f.suspect, f.err = false, err != nil, err
	f.topUp()
}

func (f *feed) health() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}
