// Package driver defines what the runtime needs from a message broker and from
// a database. Applications pick an implementation of each, and never call these
// interfaces. Package drivertest checks an implementation.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// ErrRefused is wrapped by an error of Publish that only an operator can mend,
// as when the queue exists in another shape.
var ErrRefused = errors.New("refused by the broker")

// ErrStuck is wrapped by an error of Publish when the broker works but the
// destination takes no messages for now, as when its queue is full or hung.
var ErrStuck = errors.New("the destination is stuck")

// A TooLargeError is the refusal of one message for the size of its body.
type TooLargeError struct {
	Size, Limit int
	// Setting, if not empty, names the broker's setting that would raise the limit.
	Setting string
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%v: the message takes %d bytes, and the broker's %s is %d", ErrRefused, e.Size, cmp.Or(e.Setting, "limit"), e.Limit)
}

func (e *TooLargeError) Unwrap() error { return ErrRefused }

// A Broker is a message broker that any number of nodes may connect to.
type Broker interface {
	// Connect waits until the broker answers or ctx ends. It fails at once when
	// waiting cannot help, as with a malformed address or wrong credentials.
	// From then on the Conn repairs itself until it is closed.
	Connect(ctx context.Context, client Client) (Conn, error)
}

// Client describes the node that connects.
type Client struct {
	// Name labels the connection for operators.
	Name string
	// Prefix goes before the name of everything the Conn creates on the broker.
	// Clients with different prefixes never see each other's messages.
	Prefix string
	// Logger receives word of outages and recoveries.
	Logger *slog.Logger
}

// A Conn is one node's connection to a broker. It is safe for concurrent use.
type Conn interface {
	Markers

	// Capabilities and Limits say what the broker can do. They do no I/O, and
	// their answers never change.
	Capabilities() Capabilities
	Limits() Limits

	// Declare creates the queues, and whatever is needed to publish with the
	// given delays, ahead of their first use. It waits out an outage until ctx
	// ends, and fails if a queue exists in a shape that does not fit.
	Declare(ctx context.Context, queues []Queue, delays []time.Duration) error

	// Publish sends m without blocking, and calls done exactly once, possibly
	// before it returns. done must not block.
	//
	// A nil error means that the broker has taken responsibility for m. For a
	// Transient queue, or a Private one and a TimeToLive, it means only that m is
	// on its way. After any other, m may or may not arrive: Publish does not retry,
	// and it fails quickly while the broker is away or too much is waiting to be sent.
	// A message whose ctx has ended before its turn is not sent.
	Publish(ctx context.Context, m Message, done func(error))

	// Consume declares the source's queue as Declare does, and returns once it is
	// receiving or standing by for the lock; ctx bounds only that. It sends
	// deliveries to the channel, and resumes by itself after any interruption.
	// It stands by for a Transient queue too, while the broker cannot reach that.
	Consume(ctx context.Context, source Source, deliveries chan<- Delivery) (Consumer, error)

	// Health returns nil when publishing works and every consumer is receiving
	// or standing by, and otherwise the reason. A destination that takes no
	// messages does not count. It does no I/O.
	Health() error

	// Close sends outstanding acknowledgements, fails unconfirmed publishes and
	// gives unacknowledged deliveries back. It returns by the time ctx ends.
	Close(ctx context.Context) error
}

// Queue identifies a queue. Name is without the prefix, and never starts with
// "~", which is left to drivers for names of their own. No Private queue has the name of another kind's.
type Queue struct {
	Name string
	Kind QueueKind
}

// QueueKind says how well a queue keeps its messages. The values are stored in
// outbox rows, so they never change.
type QueueKind uint8

const (
	// Durable queues keep every confirmed message until it is acknowledged.
	// Publishing creates the queue, so its consumer may start later.
	Durable QueueKind = 0
	// Private queues belong to the one Conn that consumes them. They outlast a
	// reconnect, and go away when it closes or stays away for long. A message
	// for a private queue that does not exist is dropped without error.
	Private QueueKind = 1
	// Transient queues are like Durable ones, but trade safety for speed: they may
	// lose messages, and a publish succeeds without the broker's confirmation.
	Transient QueueKind = 2
	// Topic is no queue, but a destination that copies each message to every queue
	// that asked for it. If there is none, the message is dropped without error.
	// A topic and a queue of the same name are unrelated. Topics are not declared.
	Topic QueueKind = 3

	// The last three need [Capabilities.Plain], and their messages have the headers of a [Plain].

	// PlainInput is where clients in other languages send. A message goes to the sources that
	// take plain messages under the Name, or to [Unrouted] if there has never been one. The
	// clients that subscribe to the Name get it too, unless it is a queue's.
	PlainInput QueueKind = 4
	// PlainReply is the client at the message's [Plain.ReplyTo]. The Name only tells one such
	// address from another. A reply that the address cannot take, as when nothing is there or
	// it is full, is dropped without error.
	PlainReply QueueKind = 5
	// PlainEvent is like Topic, for the clients that have subscribed with the broker itself.
	PlainEvent QueueKind = 6
)

// Shared reports whether queues of this kind are created by publishing to them,
// and take delayed messages.
func (k QueueKind) Shared() bool { return k == Durable || k == Transient }

// Message is what a broker carries. The Conn's [Limits] bound its parts.
type Message struct {
	To Queue
	// ID helps operators to find the message.
	ID string
	// Headers hold text. A driver may refuse a name that its broker acts on, but
	// none that starts with "mats-".
	Headers map[string]string
	// Body is not modified by anyone once published.
	Body []byte
	// Delay keeps the message from a Durable or Transient queue for at least this
	// long. It needs [Capabilities.Delays]. Each distinct value may take up
	// resources on the broker, so callers use only a few.
	Delay time.Duration
	// TimeToLive, if positive, lets a Transient queue drop the message once it has
	// waited there for so long. It has no effect together with a Delay. For a
	// Private queue, it says only that the message may be lost.
	TimeToLive time.Duration
}

// headerOverhead is charged for each header. It covers the encoding, and makes a
// limit on the size of headers bound their number too.
const headerOverhead = 16

// HeaderSize returns about how many bytes the headers take on the wire.
func (m *Message) HeaderSize() int {
	size := 0
	for name, value := range m.Headers {
		size += headerOverhead + len(name) + len(value)
	}
	return size
}

// Size returns about how many bytes the headers and the body take together.
func (m *Message) Size() int { return m.HeaderSize() + len(m.Body) }

// MaxWait returns how long m may wait in its queue, or 0 for no limit. That is its
// TimeToLive, where that has an effect.
func (m *Message) MaxWait() time.Duration {
	if m.To.Kind != Transient || m.Delay > 0 {
		return 0
	}
	return max(m.TimeToLive, 0)
}

// Markers let a node tell whether it has reached the same broker as another. They
// hold no messages, and last as long as the broker's durable queues do. The
// methods wait out an outage until ctx ends.
type Markers interface {
	// Mark sets the marker of that name, which has up to 32 letters and digits.
	Mark(ctx context.Context, name string) error
	// Marked reports whether a Conn with the same prefix has set it.
	Marked(ctx context.Context, name string) (bool, error)
	// Namespace names, for people too, the part of the broker that the Conn uses. It
	// does not depend on the address by which the broker is reached.
	Namespace() string
}
