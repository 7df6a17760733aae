package driver

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrNoListing is wrapped by an error of [Admin.Queues] that an operator has to
	// mend. The error says how.
	ErrNoListing = errors.New("cannot list the queues")
	// ErrBusy is wrapped by the error of [Admin.Open] while the queue has another
	// reader or a consumer, and perhaps for a moment after.
	ErrBusy = errors.New("someone else is reading the queue")
)

// DelayQueue is the name under which [Admin.Queues] lists delayed messages.
const DelayQueue = "~delay"

// An Administrable is a [Broker] that operators' tools can look into.
type Administrable interface {
	Broker
	// Admin does no I/O. statsURL, if not empty, says where the broker's
	// statistics are served, in place of the driver's default.
	Admin(client Client, statsURL string) (Admin, error)
}

// An Admin looks at the queues under one prefix, and never creates one. It is safe
// for concurrent use, and holds nothing between calls. Names are without the prefix.
type Admin interface {
	// Queues lists them all, the driver's own included, in any order. A driver that keeps
	// delayed messages apart lists them as [DelayQueue], or under names that add a dot and
	// more to that. One that keeps those whose queue has gone lists them as "~orphan".
	Queues(ctx context.Context) ([]QueueStats, error)
	// Exists reports whether there is such a queue.
	Exists(ctx context.Context, queue string) (bool, error)
	// Open starts to read a Durable or Transient queue from its head. One that does
	// not exist reads as empty. ctx bounds only the call. A queue is open to one caller
	// at a time, so that two cannot act on one message. It need not read the events that a
	// broker keeps with their topic, though Queues and Delete count those.
	Open(ctx context.Context, queue string) (Reader, error)
	// Browse is Open for a caller that will not call Remove. On a broker that can browse,
	// it never gives ErrBusy nor causes it, and its Reader holds nothing and sees what
	// others hold. On any other broker it is the same as Open.
	Browse(ctx context.Context, queue string) (Reader, error)
	// Delete removes a queue and its subscriptions to topics, whoever uses it, and
	// returns how many messages went with it. One that does not exist had none.
	Delete(ctx context.Context, queue string) (messages int, err error)
}

// QueueStats are the figures of one queue.
type QueueStats struct {
	Name                      string
	Ready, Unacked, Consumers int
	// InRate and OutRate are the messages published and acknowledged per second.
	InRate, OutRate float64
	// DepthUnknown says that the broker gave neither Ready nor Unacked, and UsageUnknown
	// that it gave neither Consumers nor the rates.
	DepthUnknown, UsageUnknown bool
	// RatesOff says that it keeps no rates, though it counts consumers.
	RatesOff bool
	// Lag is about how old the figures may be. It is zero if they are current.
	Lag time.Duration
}

// A Reader from [Admin.Open] holds each message that it has read, out of the reach of
// consumers, until it is removed or the Reader ends, by Close or with its process. After
// an error, only Close may be called. It is not safe for concurrent use.
type Reader interface {
	// Len is how many messages the queue had when it was opened. No more are read.
	// Once a Reader that holds nothing has come to the end, Len leaves out those that
	// were removed before it reached them. So a shortfall means that some were hidden.
	Len() int
	// Next returns the following messages, or none at the end. There are at most
	// limit, which is positive, and few enough to keep in memory. Their headers are
	// as in a [Delivery].
	Next(ctx context.Context, limit int) ([]Message, error)
	// Remove deletes the messages at these indexes of what Next last returned. It is
	// called at most once per Next. A message whose removal gets lost stays.
	Remove(ctx context.Context, indexes []int) error
	// Close gives the other messages back in their order, ahead of all that have
	// never been read. They may come behind some that an earlier Reader gave back
	// and this one did not reach.
	Close(ctx context.Context) error
}
