package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/plain"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// A Message is ready for the wire.
type Message struct {
	driver.Message
	// Due is zero for a message that goes at once.
	Due time.Time
	// Outgoing is what it was encoded from. It is zero for a retry or a dead letter.
	Outgoing flow.Outgoing
	// Retried is the envelope of a retry.
	Retried *flow.Envelope
	// Observed is what [Manager.BeforeSend] returned for it.
	Observed any

	nonPersistent bool
	// ordered says that it has been recorded as the latest request with its key.
	ordered bool
	// enqueued says that it is in the outbox already.
	enqueued    bool
	attachments []flow.Attachment
	// blobs were stored for some of its attachments.
	blobs []driver.PendingBlob
}

var queueKinds = [...]driver.QueueKind{
	flow.ToDurable:   driver.Durable,
	flow.ToTransient: driver.Transient,
	flow.ToPrivate:   driver.Private,
	flow.ToTopic:     driver.Topic,
}

// Encode shows a message to BeforeSend, checks it against the limits, and stores its large
// attachments. It uses tx only for a message that [Manager.IsOrdered].
func (m *Manager) Encode(ctx context.Context, tx driver.Querier, outgoing flow.Outgoing) (out Message, err error) {
	e := outgoing.Envelope
	out = Message{
		Message:       driver.Message{To: driver.Queue{Name: outgoing.Queue, Kind: queueKinds[outgoing.Kind]}, ID: e.ID.String(), Headers: outgoing.Headers},
		Outgoing:      outgoing,
		nonPersistent: outgoing.Dispensable(),
	}
	if outgoing.Due != 0 {
		if _, err := m.Database.Store(); err != nil {
			return Message{}, fmt.Errorf("%w: a timer %w", jsonvalue.ErrUnsendable, err)
		}
		// The sweeper may publish it twice.
		out.Due, e.DueAt, e.Repeats = time.UnixMilli(outgoing.Due), outgoing.Due, e.Flow.ExpiresAt != 0
	}
	if !outgoing.Unrelated { // Otherwise that flow would get this one's tenant, or fail it with a refusal.
		if out.Observed, err = m.BeforeSend(ctx, outgoing); err != nil {
			return Message{}, err
		}
	}
	if outgoing.Plain != nil {
		out.Message, err = plain.Reply(*outgoing.Plain, e, m.SizeLimit)
		return out, err
	}
	if out.nonPersistent {
		out.TimeToLive = time.Duration(max(1, e.Flow.ExpiresAt-e.SentAt)) * time.Millisecond
	}
	if len(e.Attachments) > 0 {
		out.blobs, err = m.Blobs.Offload(ctx, outgoing)
		out.attachments = e.Attachments
	}
	if out.ordered = m.IsOrdered(e.Turn); err == nil && out.ordered {
		err = m.encodeInOrder(ctx, tx, &out)
	} else if err == nil {
		err = m.encodeBody(ctx, &out)
	}
	if err != nil {
		m.discard(out)
	}
	return out, err
}

// encodeBody stores smaller attachments too, if the message fits only then.
func (m *Manager) encodeBody(ctx context.Context, out *Message) (err error) {
	e := out.Outgoing.Envelope
	out.Body, err = m.SizeLimit.Encode(e)
	if tooLarge, ok := errors.AsType[*flow.SizeError](err); ok {
		var stored []driver.PendingBlob
		stored, err = m.Blobs.MakeRoom(ctx, out.Outgoing, tooLarge.Excess())
		if out.blobs, out.attachments = append(out.blobs, stored...), e.Attachments; err == nil {
			out.Body, err = m.SizeLimit.Encode(e)
		}
	}
	return err
}

// Enqueue encodes a message and inserts its outbox row at once, so that it stands or falls
// with the SQL of tx, even at a savepoint. The sweeper publishes it.
func (m *Manager) Enqueue(ctx context.Context, tx driver.Querier, outgoing flow.Outgoing) (Message, error) {
	store, err := m.Database.Store()
	if err != nil {
		return Message{}, err
	}
	outgoing.Due = cmp.Or(outgoing.Due, m.Clock.Now().UnixMilli())
	out, err := m.Encode(ctx, tx, outgoing)
	if err != nil {
		return Message{}, err
	}
	out.enqueued = true
	if err = m.Blobs.Record(ctx, tx, out.blobs); err != nil {
		m.discard(out)
	} else {
		err = store.Enqueue(ctx, tx, []driver.OutboxRow{m.outboxRow(out, out.Due)})
	}
	if out.ordered { // The next request would wait for this one.
		err = HalfDone(err)
	}
	return out, err
}

// Release has the blobs of attachments released if tx commits.
func (m *Manager) Release(ctx context.Context, tx driver.Querier, attachments []flow.Attachment) error {
	store, err := m.Database.Store()
	var rows []driver.OutboxRow
	for _, release := range attach.ReleaseMessages(flow.BlobKeys(attachments)) {
		rows = append(rows, m.outboxRow(Message{Message: release}, m.Clock.Now()))
	}
	if err == nil && len(rows) > 0 {
		return store.Enqueue(ctx, tx, rows)
	}
	return err
}

func (m *Manager) outboxRow(out Message, due time.Time) driver.OutboxRow {
	id := out.Outgoing.Timer
	if id == uuid.Nil {
		id = uuid.Must(uuid.NewV7())
	}
	row := driver.OutboxRow{ID: id, Fabric: m.Prefix, Due: due, Message: out.Message}
	if !out.Due.IsZero() {
		if now := m.Clock.Now(); due.After(now) {
			row.Listed = relay.DescribeTimer(m.Prefix, out.Message, cmp.Or(out.Retried, out.Outgoing.Envelope), now)
		}
	}
	return row
}

// Publish sends a message that belongs to no transaction, and waits for the broker to
// confirm it.
func (m *Manager) Publish(ctx context.Context, out Message) error {
	open := m.Life.Until(lifecycle.Closing)
	ctx, cancel := outage.Until(ctx, open)
	defer cancel()
	var err error
	if len(out.blobs) > 0 {
		err = m.publishWithBlobs(ctx, out)
	} else {
		err = m.Relay.Send(ctx, out.Message)
	}
	if err != nil && open.Err() != nil {
		return fmt.Errorf("%w: it stopped before the broker confirmed the message", lifecycle.ErrNotRunning)
	}
	return err
}

// publishWithBlobs waits for the broker before it tries. Once an attempt has failed without
// an answer, the message may have arrived, and its blobs have to stay.
func (m *Manager) publishWithBlobs(ctx context.Context, out Message) error {
	err := m.Conn.Declare(ctx, []driver.Queue{out.To}, nil)
	if err == nil {
		err = cmp.Or(m.Blobs.Keep(ctx, out.blobs), ctx.Err())
	}
	if err == nil {
		if err = relay.Publish(ctx, m.Conn, out.Message); err == nil {
			return nil
		}
		if !errors.Is(err, driver.ErrRefused) {
			return m.Relay.Send(ctx, out.Message)
		}
	}
	m.discard(out)
	return err
}

// discard cleans up after messages that will certainly not be sent.
func (m *Manager) discard(unsent ...Message) {
	for _, out := range unsent {
		if len(out.blobs) > 0 {
			m.Blobs.Discard(out.blobs)
		}
	}
}
