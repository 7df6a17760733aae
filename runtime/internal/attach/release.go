package attach

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// releaseGrace is how long a committed release is left to the process that committed it.
const releaseGrace = time.Minute

// keysPerMessage keeps a message of the longest keys under 32 KiB, however many blobs a gather has had.
const keysPerMessage = 200

// ReleaseMessages returns the messages that have blobs released by a node that reaches their store.
func ReleaseMessages(keys []string) (messages []driver.Message) {
	for some := range slices.Chunk(keys, keysPerMessage) {
		messages = append(messages, driver.Message{To: driver.Queue{Name: flow.ReleasedBlobsQueue}, ID: uuid.NewString(), Body: flow.EncodeReleasedBlobs(some)})
	}
	return messages
}

// release stops at the first key that it cannot release, and returns the keys from there on.
func (k *Keeper) release(keys []string) (left []string) {
	if k.Blobs == nil {
		return keys
	}
	for i, key := range keys {
		err := withTimeLimit(func(ctx context.Context) error { return k.Blobs.Release(ctx, key, k.Clock.Now()) })
		if k.trouble.Report(err) != nil {
			return keys[i:]
		}
	}
	return nil
}

// releaseOrQueue calls then once the blob store or the broker has every key.
func (k *Keeper) releaseOrQueue(keys []string, then func()) {
	if left := k.release(keys); len(left) > 0 {
		k.relay.Deliver(ReleaseMessages(left), then)
	} else {
		then()
	}
}

// Release lets go of the blobs of attachments, in the background.
func (k *Keeper) Release(attachments []flow.Attachment) {
	if keys := flow.BlobKeys(attachments); len(keys) > 0 {
		k.relay.Background(func() { k.releaseOrQueue(keys, func() {}) })
	}
}

// ReleaseRepeat lets go of the blobs of a message that has been handled before, and then
// calls acknowledge. If that never happens, the message comes again.
func (k *Keeper) ReleaseRepeat(repeat *flow.Envelope, acknowledge func()) {
	keys := flow.BlobKeys(repeat.Attachments)
	if len(keys) == 0 {
		acknowledge()
		return
	}
	k.relay.Background(func() {
		mayBeNeeded := func(key string) bool {
			// The first release has kept the blobs of replies without a record.
			return k.seen(k.passedOnKey(key), true) || k.seen(k.keptKey(repeat.ID, key), true) ||
				repeat.IsForWait() && !k.seen(k.keptKey(repeat.ID, anyBlob), false)
		}
		k.releaseOrQueue(slices.DeleteFunc(keys, mayBeNeeded), acknowledge)
	})
}

// passedOnKey records that a blob has gone on with another message. That happens to the
// input of a failure's report, on a node that cannot copy it.
func (k *Keeper) passedOnKey(key string) driver.InboxKey {
	return driver.InboxKey{Stage: k.Prefix + "~passed-on", MessageID: uuid.NewSHA1(uuid.Nil, []byte(key))}
}

// seen returns ifUnknown if the inbox cannot be read.
func (k *Keeper) seen(key driver.InboxKey, ifUnknown bool) bool {
	ctx, cancel := driver.WithTimeLimit(context.Background(), outage.StoreTimeout)
	defer cancel()
	if seen, err := k.Store.Seen(ctx, key); err == nil {
		return seen
	}
	return ifUnknown
}

// Discard lets go of the blobs of messages that will certainly not be sent, in the background.
func (k *Keeper) Discard(stored []driver.PendingBlob) {
	if len(stored) == 0 {
		return
	}
	k.relay.Background(func() {
		left := k.release(keysOf(stored))
		if len(left) == 0 {
			_ = withTimeLimit(func(ctx context.Context) error { return k.Keep(ctx, stored) }) // or else the pruner does
		} else if k.Sender == "" { // so they are not pending
			k.relay.Deliver(ReleaseMessages(left), func() {})
		}
	})
}

// A Commit is what one transaction does to blobs.
type Commit struct {
	// Recorded were given to Record, for messages that are certain to commit with it.
	Recorded []driver.PendingBlob
	// Consumed are the attachments of the messages that it disposes of, and Sent of those
	// that it sends.
	Consumed, Sent []flow.Attachment
	// Replies are the messages to waits that it records in the inbox.
	Replies []Reply

	released []string
	// rows holds the release, if that is committed.
	rows []driver.OutboxRow
}

// Plan works out which blobs a commit releases. If the messages that it handles will be
// recorded, and so cannot be counted on to come again, it adds the release to the changes.
func (k *Keeper) Plan(c *Commit, changes *driver.Changes) {
	recorded := len(changes.Inbox) > 0
	sent := flow.BlobKeys(c.Sent)
	for _, key := range flow.BlobKeys(c.Consumed) {
		if !slices.Contains(sent, key) {
			c.released = append(c.released, key)
		} else if recorded {
			changes.Inbox = append(slices.Clip(changes.Inbox), k.passedOnKey(key))
		}
	}
	if recorded {
		for _, reply := range c.Replies {
			changes.Inbox = append(slices.Clip(changes.Inbox), k.keptKeys(reply)...)
			c.released = append(c.released, reply.spare(c.Consumed)...)
		}
	}
	if len(c.released) > 0 && recorded {
		c.rows = nil
		for _, m := range ReleaseMessages(c.released) {
			c.rows = append(c.rows, driver.OutboxRow{ID: uuid.Must(uuid.NewV7()), Fabric: k.Prefix, Due: changes.At.Add(releaseGrace), Message: m})
		}
		changes.Outbox = append(changes.Outbox, c.rows...)
	}
}

// Finish follows a commit that has succeeded. It calls then once its messages may be acknowledged.
func (k *Keeper) Finish(c Commit, then func()) {
	if len(c.Recorded)+len(c.released) == 0 {
		then()
		return
	}
	k.relay.Background(func() {
		_ = withTimeLimit(func(ctx context.Context) error { return k.keepRecorded(ctx, c.Recorded) }) // or else the pruner does
		switch {
		case c.rows == nil:
			k.releaseOrQueue(c.released, then)
		case len(k.release(c.released)) > 0:
			k.relay.Dispatch(c.rows, then)
		default:
			ids := make([]uuid.UUID, len(c.rows))
			for i, row := range c.rows {
				ids[i] = row.ID
			}
			_ = withTimeLimit(func(ctx context.Context) error { return k.Store.Delete(ctx, ids) }) // a repeat does no harm
			then()
		}
	})
}

// A Reply is a message to a wait, or a request that is parked. Its blobs can outlast its commit, and a callee that
// keeps no record may repeat it with others, so the commit records which are kept.
type Reply struct {
	*flow.Envelope
	// Kept stay with the wait, or with the dead letter that takes its place.
	Kept []flow.Attachment
}

// spare returns the blobs of a reply that ends a gather which holds another copy's.
func (r Reply) spare(consumed []flow.Attachment) []string {
	own := flow.BlobKeys(r.Attachments)
	if len(own) == 0 {
		return nil
	}
	used := flow.BlobKeys(slices.Concat(r.Kept, consumed))
	return slices.DeleteFunc(own, func(key string) bool { return slices.Contains(used, key) })
}

// keptKey differs from reply to reply, since a key that is in the inbox already would
// make a commit pass for a repeat.
func (k *Keeper) keptKey(reply uuid.UUID, blob string) driver.InboxKey {
	return driver.InboxKey{Stage: k.Prefix + "~kept", MessageID: uuid.NewSHA1(reply, []byte(blob))}
}

// anyBlob is on record for each reply whose kept blobs are. The first release recorded none.
const anyBlob = ""

func (k *Keeper) keptKeys(reply Reply) (keys []driver.InboxKey) {
	if len(flow.BlobKeys(reply.Attachments)) == 0 {
		return nil
	}
	blobs := append(flow.BlobKeys(reply.Kept), anyBlob)
	slices.Sort(blobs)
	for _, blob := range slices.Compact(blobs) {
		keys = append(keys, k.keptKey(reply.ID, blob))
	}
	return keys
}

func withTimeLimit(work func(context.Context) error) error {
	ctx, cancel := driver.WithTimeLimit(context.Background(), outage.StoreTimeout)
	defer cancel()
	return work(ctx)
}
