package mats

import (
	"context"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// blobConfig needs the runtime's tables.
func (n *Node) blobConfig(ctx context.Context) (attach.Config, error) {
	config := attach.Config{Blobs: n.blobs, Store: n.store, Fabric: n.prefix, Clock: n.clock, Logger: n.logger}
	err := n.retryStore(ctx, func(ctx context.Context) (err error) {
		config.Sender, err = attach.SenderName(ctx, config)
		return err
	})
	return config, err
}

// context returns the one for all the work of the job's current run.
func (j *job) context(n *Node) context.Context {
	ctx := j.watch.context(n.alive)
	if j.unfinishedBlobOps == nil {
		return ctx
	}
	return attach.CountUnfinished(ctx, j.unfinishedBlobOps)
}

// metBlobOutage reports whether a failed run had trouble with the blob store, and
// the store is away. If it is not, the trouble is the message's own.
func (n *Node) metBlobOutage(j *job) bool {
	return j.unfinishedBlobOps != nil && j.unfinishedBlobOps.Load() > 0 && n.keeper.IsAway(n.alive)
}

func (n *Node) load(ctx context.Context, a flow.Attachment) ([]byte, error) {
	data, err := n.keeper.Load(ctx, a)
	if err != nil {
		return nil, fmt.Errorf("mats: %w", err)
	}
	return data, nil
}

// recordBlobs ties the blobs of the transaction's messages to its commit. Those of a
// message that is in the outbox already were recorded with it.
func (t *transaction) recordBlobs() (attach.Commit, error) {
	keeper := t.node.keeper
	c := attach.Commit{Consumed: t.consumed, Replies: t.replies}
	for _, out := range t.out {
		c.Sent = append(c.Sent, out.attachments...)
		if !out.stored && keeper.NeedsRecord(out.blobs) {
			c.Recorded = append(c.Recorded, out.blobs...)
		}
	}
	if len(c.Recorded) == 0 {
		return c, nil
	}
	return c, t.use(func(ctx context.Context, tx driver.Querier) error { return keeper.Record(ctx, tx, c.Recorded) })
}
