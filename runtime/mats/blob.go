package mats

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

const (
	// offloadFrom is the size from which an attachment goes to Config.Blobs.
	offloadFrom = 256 << 10
	// blobOutagePause is how long a message waits while the blob store is away.
	blobOutagePause = 5 * time.Second
)

// blobDoubtsKey is for the count of a run's uses of the blob store that have
// failed or are still under way.
type blobDoubtsKey struct{}

// context returns the one for all the work of the job's current run.
func (j *job) context(n *Node) context.Context {
	ctx := j.watch.context(n.alive)
	if j.blobDoubts == nil {
		return ctx
	}
	return context.WithValue(ctx, blobDoubtsKey{}, j.blobDoubts)
}

// useBlobs leaves a doubt with the run that ctx belongs to, unless use succeeds.
// An error could not carry it, since the application need not pass one on.
func useBlobs[T any](ctx context.Context, use func() (T, error)) (T, error) {
	doubts, inRun := ctx.Value(blobDoubtsKey{}).(*atomic.Int32)
	if !inRun {
		return use()
	}
	doubts.Add(1)
	result, err := use()
	if err == nil {
		doubts.Add(-1)
	}
	return result, err
}

// metBlobOutage reports whether a failed run had trouble with the blob store, and
// the store is away. If it is not, the trouble is the message's own.
func (n *Node) metBlobOutage(j *job) bool {
	return j.blobDoubts != nil && j.blobDoubts.Load() > 0 && n.blobsAreAway(n.alive)
}

// blobsAreAway tries the blob store with an empty blob.
func (n *Node) blobsAreAway(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, relay.StoreTimeout)
	defer cancel()
	key, err := n.blobs.Put(ctx, nil)
	if err == nil {
		_, err = n.blobs.Get(ctx, key)
		n.release([]flow.Attachment{{Blob: key}})
	}
	return n.blobStore.Report(err) != nil
}

func (n *Node) load(ctx context.Context, a flow.Attachment) ([]byte, error) {
	if a.Blob == "" {
		return bytes.Clone(a.Data), nil // a retry must find the message unchanged
	}
	if n.blobs == nil {
		return nil, fmt.Errorf("mats: the attachment %q is in a blob store: set Config.Blobs", a.Name)
	}
	data, err := useBlobs(ctx, func() ([]byte, error) { return n.blobs.Get(ctx, a.Blob) })
	if err != nil {
		return nil, fmt.Errorf("mats: load the attachment %q: %w", a.Name, err)
	}
	return data, nil
}

// offload returns the attachments with the large ones moved to the blob store,
// as far as it got. One that is there already is copied, since a blob belongs to
// one message.
func (n *Node) offload(ctx context.Context, attachments []flow.Attachment) ([]flow.Attachment, error) {
	attachments = slices.Clone(attachments)
	for i, a := range attachments {
		if n.blobs == nil || a.Blob == "" && a.Size < offloadFrom {
			continue
		}
		key, err := useBlobs(ctx, func() (key string, err error) {
			if a.Blob != "" {
				if a.Data, err = n.blobs.Get(ctx, a.Blob); err != nil {
					return "", err
				}
			}
			return n.blobs.Put(ctx, a.Data)
		})
		if err != nil {
			return attachments[:i], fmt.Errorf("store the attachment %q: %w", a.Name, err)
		}
		attachments[i] = flow.Attachment{Name: a.Name, Blob: key}
	}
	return attachments, nil
}

// release lets go of blobs in the background. If that fails they stay for good,
// which costs only space.
func (n *Node) release(attachments []flow.Attachment) { n.releaseAndThen(attachments, func() {}) }

// releaseAndThen is for acknowledging a message only after its blobs have been
// released, so that a crash in between brings it back.
func (n *Node) releaseAndThen(attachments []flow.Attachment, then func()) {
	if n.blobs == nil || !slices.ContainsFunc(attachments, func(a flow.Attachment) bool { return a.Blob != "" }) {
		then()
		return
	}
	n.relay.Background(func() {
		defer then()
		for _, a := range attachments {
			if a.Blob == "" {
				continue
			}
			ctx, cancel := context.WithTimeout(context.Background(), relay.StoreTimeout)
			if err := n.blobs.Release(ctx, a.Blob, n.clock.Now()); err != nil {
				n.logger.Warn("cannot release a blob; it will stay", "blob", a.Blob, "error", err)
			}
			cancel()
		}
	})
}
