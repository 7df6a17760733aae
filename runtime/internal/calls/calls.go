// Package calls keeps the Calls that wait for a reply on a node's private queue.
package calls

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	maxWaiting   = 50_000
	maxAbandoned = 4 * maxWaiting
)

// ErrTooMany is wrapped by the error of a Call that finds the table full.
var ErrTooMany = errors.New("too many calls are waiting")

var errQueueLost = errors.New("the broker has lost the queue for this node's replies")

// Config is what a Table works with.
type Config struct {
	App    string
	Conn   driver.Conn
	Blobs  *attach.Keeper
	Life   *lifecycle.Life
	Logger *slog.Logger
	// LateSuccess hears of each successful reply that came after its Call had given up.
	LateSuccess func(*flow.Envelope)
}

// A Table is the Calls of one node.
type Table struct {
	config  Config
	replies *mailbox.Replies[uuid.UUID, *flow.Envelope]

	mu sync.Mutex
	// abandoned are the Calls that gave up and have had no reply since, which tells a late
	// reply from a repeat. A full set takes the place of the earlier one.
	abandoned, abandonedEarlier map[uuid.UUID]bool
}

// Start returns a table that receives replies from its first Call until the node closes.
func Start(config Config) *Table {
	box := mailbox.New(config.Conn, flow.ReplyQueueStem(config.App), "")
	t := &Table{config: config, replies: mailbox.NewReplies[uuid.UUID, *flow.Envelope](box), abandoned: map[uuid.UUID]bool{}}
	strays := outage.NewTracker(config.Logger, "replies")
	config.Life.Senders.Go(func() {
		t.replies.Run(config.Life.Until(lifecycle.Closing), func(body []byte) { _ = strays.Report(t.receive(body)) })
	})
	return t
}

// A Call is one flow whose reply is waited for.
type Call struct {
	// Queue is where the reply must be sent.
	Queue string

	table    *Table
	flowID   uuid.UUID
	reply    <-chan *flow.Envelope
	lost     <-chan struct{}
	answered bool
}

// Begin makes room for the reply of a flow. Unless it fails, the caller must call End.
func (t *Table) Begin(ctx context.Context, flowID uuid.UUID) (*Call, error) {
	address, err := t.replies.Address(ctx)
	if err != nil {
		if t.config.Life.State() >= lifecycle.Closing {
			err = lifecycle.ErrNotRunning
		} else if ctx.Err() != nil {
			err = errors.Join(err, t.config.Conn.Health())
		}
		return nil, fmt.Errorf("open the reply queue: %w", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.replies.Len() >= maxWaiting {
		return nil, fmt.Errorf("%w: the limit is %d", ErrTooMany, maxWaiting)
	}
	return &Call{Queue: address.Queue, table: t, flowID: flowID, reply: t.replies.First(flowID), lost: address.Lost}, nil
}

// Wait returns the reply. Its attachments must go to [Table.TakeAttachments].
func (c *Call) Wait(ctx context.Context) (*flow.Envelope, error) {
	// A stop waits for the node's own workers, and the node may be the one to answer them.
	life, giveUpAt := c.table.config.Life, lifecycle.Closing
	if life.Owns(ctx) {
		giveUpAt = lifecycle.Draining
	}
	select {
	case reply := <-c.reply:
		c.answered = true
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.lost:
		return nil, errQueueLost
	case <-life.Until(giveUpAt).Done():
		return nil, lifecycle.ErrNotRunning
	}
}

// End gives up on the reply, unless Wait has returned it.
func (c *Call) End() {
	if !c.answered && !c.table.abandon(c.flowID) {
		c.table.dropLate(<-c.reply) // The reply came just as the Call gave up.
	}
}

// abandon reports false if a reply has ended the wait already.
func (t *Table) abandon(flowID uuid.UUID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.replies.Forget(flowID) {
		return false
	}
	if len(t.abandoned) >= maxAbandoned {
		t.abandoned, t.abandonedEarlier = map[uuid.UUID]bool{}, t.abandoned
	}
	t.abandoned[flowID] = true
	return true
}

// wasAbandoned is true only the first time that it is asked about a flow.
func (t *Table) wasAbandoned(flowID uuid.UUID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	was := t.abandoned[flowID] || t.abandonedEarlier[flowID]
	delete(t.abandoned, flowID)
	delete(t.abandonedEarlier, flowID)
	return was
}

func (t *Table) receive(body []byte) error {
	reply, err := flow.Decode(body)
	if err != nil {
		answer, asked := control.AnswerWaiting(body, t.replies.Waiting)
		if !asked {
			return err
		}
		// A tool takes silence for no, so a lost answer needs no retry.
		t.config.Conn.Publish(t.config.Life.Until(lifecycle.Disconnecting), answer, func(error) {})
		return nil
	}
	switch {
	case t.replies.Deliver(reply.Flow.ID, reply):
	case t.wasAbandoned(reply.Flow.ID):
		t.dropLate(reply)
	default: // It is a repeat.
		t.config.Blobs.Release(reply.Attachments)
	}
	return nil
}

func (t *Table) dropLate(reply *flow.Envelope) {
	if reply.Failure == nil {
		t.config.LateSuccess(reply)
	}
	t.config.Blobs.Release(reply.Attachments)
}

// TakeAttachments loads those of a reply into *into, unless that is nil, and releases their
// blobs. It waits for a blob store that is away.
func (t *Table) TakeAttachments(ctx context.Context, reply *flow.Envelope, into *map[string][]byte) error {
	blobs := t.config.Blobs
	defer blobs.Release(reply.Attachments)
	if into == nil {
		return nil
	}
	*into = make(map[string][]byte, len(reply.Attachments))
	for _, attachment := range reply.Attachments {
		err := outage.Retry(ctx, func() (err error) {
			(*into)[attachment.Name], err = blobs.Load(ctx, attachment)
			if err != nil && (blobs.Blobs == nil || !blobs.IsAway(ctx)) {
				return outage.Permanent(err)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
