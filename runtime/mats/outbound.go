package mats

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// outbound is a message that is ready for the wire.
type outbound struct {
	driver.Message
	// due is zero for a message that goes at once.
	due time.Time
	// timer is the id that its outbox row must have, if any.
	timer       uuid.UUID
	dispensable bool
	// stored says that it is in the outbox already.
	stored bool
	// blobs were stored for some of its attachments.
	blobs       []driver.PendingBlob
	attachments []flow.Attachment
	// seen is the message as interceptors saw it, if there are any.
	seen *Message
}

var queueKinds = [...]driver.QueueKind{
	flow.ToDurable:   driver.Durable,
	flow.ToTransient: driver.Transient,
	flow.ToPrivate:   driver.Private,
	flow.ToTopic:     driver.Topic,
}

// encode shows a message to the interceptors, checks it against the limits, and
// stores its large attachments.
func (n *Node) encode(ctx context.Context, outgoing flow.Outgoing) (out outbound, err error) {
	e := outgoing.Envelope
	out = outbound{
		Message:     driver.Message{To: driver.Queue{Name: outgoing.Queue, Kind: queueKinds[outgoing.Kind]}, ID: e.ID.String(), Headers: outgoing.Headers},
		timer:       outgoing.Timer,
		dispensable: outgoing.Dispensable(),
	}
	if outgoing.Due != 0 {
		if n.store == nil {
			return outbound{}, fmt.Errorf("%w: a timer needs a database: set Config.Store", ErrUnsendable)
		}
		// The sweeper may publish it twice.
		out.due, e.DueAt, e.Repeats = time.UnixMilli(outgoing.Due), outgoing.Due, e.Flow.ExpiresAt != 0
	}
	if out.seen, err = n.interceptSend(ctx, outgoing); err != nil {
		return outbound{}, err
	}
	if out.dispensable {
		out.TimeToLive = time.Duration(max(1, e.Flow.ExpiresAt-e.SentAt)) * time.Millisecond
	}
	out.blobs, err = n.keeper.Offload(ctx, outgoing)
	out.attachments = e.Attachments
	if err == nil {
		out.Body, err = flow.Encode(e)
	}
	if err != nil {
		n.discard(out)
	}
	return out, err
}

func (n *Node) outboxRow(out outbound, due time.Time) driver.OutboxRow {
	id := out.timer
	if id == uuid.Nil {
		id = uuid.Must(uuid.NewV7())
	}
	return driver.OutboxRow{ID: id, Fabric: n.prefix, Due: due, Message: out.Message}
}

// discard cleans up after messages that will certainly not be sent.
func (n *Node) discard(unsent ...outbound) {
	for _, out := range unsent {
		n.keeper.Discard(out.blobs)
	}
}
