package mats

import (
	"context"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// Terminator starts flows at an endpoint that has no reply. Generated clients
// have one as a field, which a test may replace.
type Terminator[Req any] interface {
	// Send starts a flow and does not wait for it. A reply is dropped, and a
	// failure is dead-lettered.
	//
	// In a transaction, the flow starts if and when that commits. Otherwise Send
	// waits until the broker has the message or ctx ends; after such an error
	// the flow may have started all the same, so repeat it with an
	// [IdempotencyKey].
	Send(ctx context.Context, request Req, options ...SendOption) error
}

// Endpoint starts flows at an endpoint that replies. Generated clients have one
// as a field, which a test may replace.
type Endpoint[Req, Rep any] interface {
	Terminator[Req]

	// Request is like Send, but the reply or the failure goes to a terminator,
	// on whichever replica is running by then.
	Request(ctx context.Context, request Req, replyTo ReplyTo[Rep], options ...SendOption) error

	// Call starts a flow and waits for its reply, or returns its *[Failure].
	// It waits until ctx ends, or for 150 seconds if ctx has no deadline. Giving
	// up does not cancel the flow. The wait does not outlive the process; where
	// it must, use Request.
	//
	// Call is an error inside a transaction, where it could never finish.
	Call(ctx context.Context, request Req, options ...SendOption) (Rep, error)
}

// Topic publishes events. Generated clients have one as a field, which a test
// may replace.
type Topic[Event any] interface {
	// Publish sends an event to every subscription, and to every replica that is
	// listening now. It joins a transaction as Send does. An event that reaches
	// nobody is dropped.
	Publish(ctx context.Context, event Event, options ...SendOption) error

	// ReplyTo makes the reply to a Request an event on this topic. A failure is
	// dead-lettered.
	ReplyTo() ReplyTo[Event]
}

// ReplyTo names the terminator that gets a reply of type Rep, with the state
// that it starts from. The generated ReplyTo functions make them.
type ReplyTo[Rep any] engine.ReplyTo
