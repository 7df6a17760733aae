// Package attach keeps large attachments in a blob store, and sees that each blob goes
// once no message needs it.
//
// A blob belongs to one message. It is pending from before it is stored until the
// transaction that sends its message has committed, and that transaction records its key.
// A blob that is still pending a day later is kept if the record is there, and deleted
// otherwise. Whoever disposes of the message releases the blob, in the store itself or
// through [flow.ReleasedBlobsQueue], and a day later it is deleted.
package attach

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

const (
	// OutagePause is how long a message waits while the blob store is away.
	OutagePause = 5 * time.Second

	// offloadFrom is the size from which an attachment goes to the blob store.
	offloadFrom = 256 << 10
	// keyRoom is the most that a blob's key adds to an envelope.
	keyRoom = 160
	// replyLife is how long the blob of a reply to a Call stays unreleased at most.
	replyLife = 6 * 24 * time.Hour
)

// Config is what a node's blobs are kept with.
type Config struct {
	// Blobs and Store are nil on a node that has none.
	Blobs  driver.Blobs
	Store  driver.Store
	Prefix string
	// Sender is what [SenderName] has returned.
	Sender string
	Clock  driver.Clock
	Logger *slog.Logger
}

// A Keeper stores, loads and releases the blobs of one node.
type Keeper struct {
	Config
	relay   relay.Relay
	trouble *outage.Tracker
}

// New returns a Keeper.
func New(config Config, r relay.Relay) *Keeper {
	return &Keeper{Config: config, relay: r, trouble: outage.NewTracker(config.Logger, "blob store")}
}

// Load returns the data of an attachment.
func (k *Keeper) Load(ctx context.Context, a flow.Attachment) (data []byte, err error) {
	if a.Blob == "" {
		return bytes.Clone(a.Data), nil // a retry must find the message unchanged
	}
	if k.Blobs == nil {
		return nil, fmt.Errorf("the attachment %q is in a blob store: set Config.Blobs", a.Name)
	}
	err = counted(ctx, func() error {
		data, err = k.Blobs.Get(ctx, a.Blob)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("load the attachment %q: %w", a.Name, err)
	}
	return data, nil
}

// needsBlob is true also of an attachment that has one, since that is another message's.
func needsBlob(a flow.Attachment) bool { return a.Blob != "" || a.Size >= offloadFrom }

// Offload moves the large attachments of a message to the blob store. It returns the new
// blobs, also after an error. They must go to Record, Keep or Discard.
func (k *Keeper) Offload(ctx context.Context, out flow.Outgoing) ([]driver.PendingBlob, error) {
	return k.offload(ctx, out, needsBlob)
}

// MakeRoom is Offload for a message that is still too large by excess bytes. It moves the largest of
// the remaining attachments, and none if all of them would not be enough.
func (k *Keeper) MakeRoom(ctx context.Context, out flow.Outgoing, excess int) ([]driver.PendingBlob, error) {
	largestFirst := slices.SortedFunc(slices.Values(out.Envelope.Attachments), func(a, b flow.Attachment) int { return cmp.Compare(len(b.Data), len(a.Data)) })
	for _, least := range largestFirst {
		if excess -= len(least.Data) - keyRoom; excess <= 0 {
			return k.offload(ctx, out, func(a flow.Attachment) bool { return len(a.Data) >= len(least.Data) })
		}
	}
	return nil, nil
}

func (k *Keeper) offload(ctx context.Context, out flow.Outgoing, moves func(flow.Attachment) bool) (stored []driver.PendingBlob, err error) {
	e := out.Envelope
	// An event has no one receiver to release a blob, and a message that may be lost would leave it behind.
	if k.Blobs == nil || !slices.ContainsFunc(e.Attachments, moves) || e.Event || out.Dispensable() {
		return nil, nil
	}
	e.Attachments = slices.Clone(e.Attachments)
	for i, a := range e.Attachments {
		if !moves(a) {
			continue
		}
		err := counted(ctx, func() (err error) {
			if a.Blob != "" {
				if a.Data, err = k.Blobs.Get(ctx, a.Blob); err != nil {
					return err
				}
			}
			blob, err := k.put(ctx, a.Data)
			if err != nil {
				return err
			}
			stored, e.Attachments[i] = append(stored, blob), flow.Attachment{Name: a.Name, Blob: blob.Key}
			if out.Kind == flow.ToPrivate { // if the caller has gone, nobody hears of the reply again
				return k.Blobs.Release(ctx, blob.Key, blob.Since.Add(replyLife))
			}
			return nil
		})
		if err != nil {
			return stored, fmt.Errorf("store the attachment %q: %w", a.Name, err)
		}
	}
	return stored, nil
}

func (k *Keeper) put(ctx context.Context, data []byte) (blob driver.PendingBlob, err error) {
	blob.Since = k.Clock.Now()
	if k.Sender != "" {
		ctx = k.pending().WithPending(ctx, k.Sender, blob.Since)
	}
	blob.Key, err = k.Blobs.Put(ctx, data)
	return blob, err
}

// IsAway tries the blob store with an empty blob.
func (k *Keeper) IsAway(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, outage.StoreTimeout)
	defer cancel()
	probe, err := k.put(ctx, nil)
	if err == nil {
		_, err = k.Blobs.Get(ctx, probe.Key)
		k.Discard([]driver.PendingBlob{probe})
	}
	return k.trouble.Report(err) != nil
}

type unfinishedKey struct{}

// CountUnfinished returns a context under which count holds the number of uses of the blob
// store that have failed or are under way. An error could not tell of them, since the
// application need not pass one on.
func CountUnfinished(ctx context.Context, count *atomic.Int32) context.Context {
	return context.WithValue(ctx, unfinishedKey{}, count)
}

func counted(ctx context.Context, use func() error) error {
	count, counting := ctx.Value(unfinishedKey{}).(*atomic.Int32)
	if !counting {
		return use()
	}
	count.Add(1)
	err := use()
	if err == nil {
		count.Add(-1)
	}
	return err
}
