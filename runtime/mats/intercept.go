package mats

import (
	"context"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// An Interceptor takes part in every initiation and every run of a stage on its
// node; listeners are neither. Any of its functions may be nil, and all are called
// from many goroutines at once. A context that one returns or passes on must
// derive from the one that it got, and reaches the later functions.
//
// An error or a panic refuses. In a stage it counts as the stage's own, so
// [Refuse] dead-letters at once, and a *[Failure] from Receive or Handle goes to
// the caller; one for a single reply of a gather dead-letters that. In an
// initiation it is returned, and nothing is sent.
type Interceptor struct {
	// Initiate comes first in a send from outside a transaction, and in Transact.
	Initiate func(context.Context, Initiation) (context.Context, error)
	// Receive comes first in each run of a stage, even one that ends before the
	// application's code, as with all but the last reply of a gather. It is outside
	// the transaction and the time limit, so leave sends and slow work to Handle.
	Receive func(context.Context, *Message) (context.Context, error)
	// Handle wraps the application's code, in the stage's transaction and within its
	// time limit. It calls next once or refuses, and cannot take back next's error.
	Handle func(ctx context.Context, s *Stage, next func(context.Context) error) error
	// Send sees each outgoing message before it is encoded and committed.
	Send func(context.Context, *Message) error
	// Complete comes last, once, unless the node stops first. For a stage that
	// commits, that is when the broker has what it sent, or the sweeper is left to
	// send it. It also comes alone, for a message that is dead-lettered without a
	// run. It must not change the Completion, and while it lasts, it holds the stage back.
	Complete func(context.Context, *Completion)
}

// Intercept adds an interceptor. The first added is outermost: it is called first,
// and completes last. On a node that has started, it takes part in the work that
// begins from then on; of work under way, it sees only what is sent.
func (n *Node) Intercept(interceptor Interceptor) {
	n.engine().Intercept(func(earlier engine.Interceptors) engine.Interceptors {
		c, _ := earlier.(*chain)
		if c == nil {
			c = &chain{config: n.engine().Config()}
		}
		return &chain{c.config, append(slices.Clip(c.interceptors), &interceptor)}
	})
}

// An Initiation is work that enters from outside any stage.
type Initiation struct {
	Kind InitiationKind
	// To is an endpoint, a topic or the stage to resume. It is empty for Transact.
	To string
}

// InitiationKind is the function that an initiation was made by.
type InitiationKind string

// The kinds of initiation. One by Call lasts until the reply.
const (
	BySend     = InitiationKind(engine.BySend)
	ByRequest  = InitiationKind(engine.ByRequest)
	ByCall     = InitiationKind(engine.ByCall)
	ByPublish  = InitiationKind(engine.ByPublish)
	ByResume   = InitiationKind(engine.ByResume)
	ByCancel   = InitiationKind(engine.ByCancel)
	ByTransact = InitiationKind(engine.ByTransact)
)

// A Verdict is how a run or an initiation ended.
type Verdict string

// The verdicts.
const (
	Succeeded = Verdict(engine.Succeeded)
	// Failed means that the answer was a *Failure.
	Failed = Verdict(engine.Failed)
	// Retried means that an attempt was used up, and another will follow.
	Retried = Verdict(engine.Retried)
	// Postponed means that the stage returned [RetryAfter]. No attempt was used up.
	Postponed    = Verdict(engine.Postponed)
	DeadLettered = Verdict(engine.DeadLettered)
	// Aborted is an initiation that returned an error, or a run that does not count:
	// it met an outage, a conflict or a bad neighbour in its batch, had to wait for a
	// [RateLimit], or was a repeat.
	Aborted = Verdict(engine.Aborted)
)

// A Completion tells of one run of a stage, or of one initiation.
type Completion struct {
	// Stage is set for a run, and Initiation otherwise.
	Stage      string
	Initiation Initiation
	// Received is nil for an initiation, and for a message that could not be read.
	Received *Message
	// Attempt is that of a run, from 1.
	Attempt int
	// Sent is empty if the work was rolled back.
	Sent    []*Message
	Verdict Verdict
	// Err is nil for Succeeded, and a *Failure for Failed.
	Err error

	// Queue is the wait before a run: since the message was sent or fell due, by the
	// sender's clock, or for a later attempt since it reached this process.
	Queue time.Duration
	// Handler is the time in the application's code. Commit and Publish, which ends
	// with the broker's confirmation, are shared by a batch. Transact does not wait
	// for the broker, and so has no Publish.
	Handler, Commit, Publish time.Duration
	// Total leaves out Queue.
	Total time.Duration

	Measurements []Measurement
}

// Reports counts the dead letters that a run made of failures which had no caller to
// go to. Such a run commits, so its verdict is not DeadLettered.
func (c *Completion) Reports() (count int) {
	for _, m := range c.Sent {
		if m.Route == ToDeadLetters {
			count++
		}
	}
	return count
}
