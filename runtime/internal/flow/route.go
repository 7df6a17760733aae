package flow

import "github.com/google/uuid"

// Destination is the kind of place that a message goes to.
type Destination int

// The destinations.
const (
	ToDurable Destination = iota
	ToTransient
	ToPrivate
	ToTopic
)

// Outgoing is a message, and where and when it goes.
type Outgoing struct {
	Envelope *Envelope
	Queue    string
	Kind     Destination
	Headers  map[string]string
	// Plain is set for a reply that goes out as plain JSON, and not as its envelope.
	Plain *PlainCaller
	// Due is zero for a message that goes at once.
	Due int64
	// Timer names the outbox row of a message that a wait's end cancels.
	Timer uuid.UUID
	// Unrelated says that it belongs to another flow than the work that sends it.
	Unrelated bool
}

// Dispensable reports whether the message may be lost.
func (o Outgoing) Dispensable() bool {
	return o.Envelope.Flow.ExpiresAt != 0 && o.Kind != ToDurable
}

// route sends e to the queue that suits its flow.
func route(e *Envelope) Outgoing {
	switch {
	case e.Event:
		return Outgoing{Envelope: e, Queue: e.To, Kind: ToTopic}
	case e.MayBeLost() && e.Flow.Interactive:
		return Outgoing{Envelope: e, Queue: ExpressQueue(e.To), Kind: ToTransient}
	case e.MayBeLost():
		return Outgoing{Envelope: e, Queue: TransientQueue(e.To), Kind: ToTransient}
	case e.Flow.Interactive:
		return Outgoing{Envelope: e, Queue: InteractiveQueue(e.To)}
	}
	return Outgoing{Envelope: e, Queue: e.To}
}

// longPause is the delay from which a loop is taken to be meant to go on for ever.
const longPause = 1000

// delayed routes e for later, if after is a positive number of milliseconds.
func delayed(e *Envelope, after int64) Outgoing {
	out := route(e)
	if after > 0 {
		out.Due = e.SentAt + after
	}
	e.Calls = callsAfter(after, e.Calls)
	return out
}

// callsAfter returns a flow's count of calls after a pause of so many milliseconds.
func callsAfter(pause int64, calls int) int {
	if pause >= longPause {
		return 1
	}
	return calls
}
