package driver

import "time"

// Source says what to consume, and how.
type Source struct {
	Queue Queue
	// Prefetch, from 1 to [Limits.Prefetch], bounds the unacknowledged deliveries.
	Prefetch int
	// Paused starts the consumer as after SetPrefetch(0). The queue is still declared
	// and bound to its topic.
	Paused bool
	// ResetReturns makes GiveBack set a message's Returns to 0 if it was above that,
	// for a caller that takes a high count as a sign of crashes.
	ResetReturns bool
	// Topic, if set, names a topic whose messages the queue gets from now on, for
	// as long as it exists. A Private queue with a Topic need get nothing else.
	Topic string
	// Plain has the queue also get the plain messages that are addressed to its Topic or, without
	// one, to its own name. It has no effect without [Capabilities.Plain].
	Plain bool
	// Lock, if set, names a lock that the Conn must hold in order to receive. One
	// Conn holds it at a time, for all its sources that name it, until it closes
	// or loses the broker. Standing by is healthy.
	Lock string
	// Gone, if set, is closed when the broker has lost the Private queue, which is
	// then not declared again.
	Gone chan<- struct{}
	// Gap, if set, gets a token whenever the Private queue may have missed a message of its
	// Topic, as after a reconnect or when the broker has dropped some. The token comes only
	// once the consumer is receiving again, and never while all is well. The channel needs room
	// for one, since the driver does not wait. Such a queue is declared by Consume alone.
	Gap chan<- struct{}
}

// A Consumer is a running subscription to a queue. If the Conn loses the broker, or
// the part of it that it was using, every unacknowledged delivery goes back to its
// queue, whatever has been called since it arrived.
type Consumer interface {
	// SetPrefetch starts a new window of n unacknowledged deliveries, toward which
	// earlier ones do not count. It does not wait for the broker, so the old window may
	// still fill up. At 0 nothing more is fetched, and the consumer keeps its lock but
	// does not try to get it.
	SetPrefetch(n int)
	// Cancel stops the flow of deliveries, without waiting for the broker: none
	// is sent to the channel after it returns, and those in transit are given back.
	// Those already sent can still be acknowledged, until the Conn closes.
	Cancel()
}

// Delivery is a message handed to a consumer. Its To is the queue consumed, and
// its Delay and TimeToLive are zero. Headers that the broker added are left
// out, and the rest are cut by [Limits.TrimHeaders] whoever sent them, so a
// Delivery can always be published again.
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
	// GiveBack returns a message that was not begun to its queue, in place of Ack. It
	// does not block, and may wait for the consumer's next SetPrefetch or Cancel.
	// For a Transient queue this leaves Returns as it was. A message whose Returns
	// does not rise may lose its place in the queue.
	GiveBack func()
	// Lost reports that the broker has taken the message back, as it does when
	// the connection breaks, so that Ack would have no effect.
	Lost func() bool
}
