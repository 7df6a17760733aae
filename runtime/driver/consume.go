package driver

import "time"

// Source says what to consume, and how.
type Source struct {
	Queue Queue
	// Prefetch, from 1 to 65535, bounds the unacknowledged deliveries.
	Prefetch int
	// Topic, if set, names a topic whose messages the queue gets from now on, for
	// as long as it exists.
	Topic string
	// Lock, if set, names a lock that the Conn must hold in order to receive. One
	// Conn holds it at a time, for all its sources that name it, until it closes
	// or loses the broker. Standing by is healthy.
	Lock string
	// Gone, if set, is closed when the broker has lost the Private queue, which is
	// then not declared again.
	Gone chan<- struct{}
}

// A Consumer is a running subscription to a queue.
type Consumer interface {
	// Cancel stops the flow of deliveries, without waiting for the broker: none
	// is sent to the channel after it returns. Those already sent can still be
	// acknowledged, until the Conn closes.
	Cancel()
}

// Delivery is a message handed to a consumer. Its To is the queue consumed, and
// its Delay and TimeToLive are zero. Headers that the broker added are left
// out, and the rest are cut to 32 KiB whoever sent them, so a Delivery can
// always be published again.
type Delivery struct {
	Message
	// Returns is how often the broker has had this message back unacknowledged.
	// It also rises for messages that were only prefetched.
	Returns int
	// Arrived is when this process got the message.
	Arrived time.Time
	// Ack tells the broker to forget the message. It does not block, and is
	// called at most once. If it gets lost, the message is delivered again.
	Ack func()
	// GiveBack returns the message to its queue in place of Ack, once its consumer
	// has been cancelled. It does not block.
	GiveBack func()
	// Lost reports that the broker has taken the message back, as it does when
	// the connection breaks, so that Ack would have no effect.
	Lost func() bool
}
