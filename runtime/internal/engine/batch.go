package engine

import (
	"context"
	"errors"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/contention"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
)

// batchBytes bounds what a batch holds once decoded. The workers see only the
// compressed size, which can be a thousand times smaller.
const batchBytes = 4 << 20

var errBatchUndone = errors.New("its batch was rolled back, so it runs again alone")

// A batcher gives the loop several messages at a time, for a stage that is hosted with Batch.
type batcher struct {
	stage      *hostedStage
	contention *contention.Node
}

// receive runs the fresh messages together. Those with a past, which are likely to
// spoil a batch, run first and one at a time.
func (b *batcher) receive(ctx context.Context, deliveries []driver.Delivery) {
	h := b.stage
	var batch []*message
	size := 0
	for _, d := range deliveries {
		m := newMessage(d)
		if m.maybeDone || m.Lost() {
			h.receive(ctx, d)
		} else if h.decode(m) != nil {
			h.runUntilDone(m)
		} else if batch, size = append(batch, m), size+m.in.ValueBytes(); size >= batchBytes {
			b.runBatch(batch)
			batch, size = nil, 0
		}
	}
	b.runBatch(batch)
}

// runBatch splits a batch where the rate limit does.
func (b *batcher) runBatch(batch []*message) {
	for len(batch) > 0 {
		n := b.stage.pacer.awaitPermits(batch)
		b.handleAdmitted(batch[:n])
		batch = batch[n:]
	}
}

func (b *batcher) handleAdmitted(batch []*message) {
	running := b.stage.node.life.Until(lifecycle.Draining).Err() == nil
	if len(batch) > 1 {
		committed := running && b.runTogether(batch)
		b.stage.pacer.release(batch...) // Or else the first could wait for the permits of the others.
		if committed {
			return
		}
	}
	for _, m := range batch {
		b.stage.runUntilDone(m)
		b.contention.HandledSingle(b.stage.id)
	}
}

// runTogether reports whether the batch has committed. If not, no message has used an attempt.
func (b *batcher) runTogether(batch []*message) bool {
	h := b.stage
	end := b.contention.Begin(h.id)
	if end == nil {
		return false
	}
	runs, lockWait := make([]*run, len(batch)), b.contention.LockWait(h.id)
	for i, m := range batch {
		runs[i] = h.newRun(m)
		runs[i].lockWait = lockWait
	}
	var ack *pendingAck
	err := h.shareNode(func() (err error) {
		ack, err = h.process(runs...)
		return err
	})
	if err == nil {
		end(len(batch), false)
		ack.complete()
		return true
	}
	end(0, errors.Is(err, driver.ErrConflict))
	for _, r := range runs {
		r.failed(err)
		h.endUncommitted(r, Aborted, errBatchUndone)
	}
	return false
}
