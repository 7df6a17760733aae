package txn

import (
	"context"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
)

// blobChanges is what a transaction does to blobs. One whose messages have no attachments
// never calls the blob keeper.
type blobChanges struct {
	attach.Commit
	// unfinished counts the uses of the blob store that have failed or are under way.
	unfinished atomic.Int32
}

func (b *blobChanges) isEmpty() bool { return len(b.Consumed)+len(b.Sent)+len(b.Replies) == 0 }

// ReleaseBlobs notes that the commit disposes of the message that has these attachments.
func (t *Tx) ReleaseBlobs(attachments []flow.Attachment) {
	t.blobs.Consumed = append(t.blobs.Consumed, attachments...)
}

// KeepBlobs notes which attachments outlast the commit of a message for a wait, or of a
// request that is parked.
func (t *Tx) KeepBlobs(reply *flow.Envelope, kept []flow.Attachment) {
	if len(reply.Attachments) > 0 {
		t.blobs.Replies = append(t.blobs.Replies, attach.Reply{Envelope: reply, Kept: kept})
	}
}

// MetBlobOutage reports whether the transaction had trouble with the blob store, and that
// store is away. If it is not, the trouble was the message's own.
func (t *Tx) MetBlobOutage() bool {
	return t.blobs.unfinished.Load() > 0 && t.manager.Blobs.IsAway(t.manager.Life.Until(lifecycle.Disconnecting))
}

func (t *Tx) countBlobUses(ctx context.Context, of []flow.Attachment) context.Context {
	if len(of) == 0 {
		return ctx
	}
	return attach.CountUnfinished(ctx, &t.blobs.unfinished)
}

// recordBlobs ties the blobs of the transaction's messages to its commit. Those of a
// message that is in the outbox already were recorded with it.
func (t *Tx) recordBlobs() error {
	keeper, b := t.manager.Blobs, &t.blobs
	for _, m := range t.sent {
		b.Sent = append(b.Sent, m.attachments...)
		if len(m.blobs) > 0 && !m.enqueued && keeper.NeedsRecord(m.blobs) {
			b.Recorded = append(b.Recorded, m.blobs...)
		}
	}
	if len(b.Recorded) == 0 {
		return nil
	}
	return t.Use(func(ctx context.Context, tx driver.Querier) error { return keeper.Record(ctx, tx, b.Recorded) })
}

func (t *Tx) planBlobs(changes *driver.Changes) {
	if !t.blobs.isEmpty() {
		t.manager.Blobs.Plan(&t.blobs.Commit, changes)
	}
}

// finishBlobs returns a function that releases the commit's blobs before it calls ack.
func (t *Tx) finishBlobs(ack func()) func() {
	if t.blobs.isEmpty() {
		return ack
	}
	keeper, commit := t.manager.Blobs, t.blobs.Commit
	return func() { keeper.Finish(commit, ack) }
}
