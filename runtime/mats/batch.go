package mats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	maxBatch = 1000
	// batchBytes bounds what a batch holds once decoded. The workers see only the
	// compressed size, which can be a thousand times smaller.
	batchBytes = 4 << 20
	// batchConcurrency is one, since more workers split the backlog into smaller
	// batches, which can also deadlock with each other.
	batchConcurrency = 1
	// conflictRest is how many times as long as a deadlock took a stage then goes
	// without batches. Those that meet on hot rows would deadlock again at once.
	conflictRest = 30
)

// Batch lets up to n messages, at most 1,000, share one transaction when they
// are already waiting. It never waits for more. They are handled one after
// another, so they see each other's writes, and share locks and settings until
// all commit.
//
// If any of them fails, all are rolled back and run again one at a time, and only
// a failure then counts as an attempt. Each still takes effect exactly once.
// After a deadlock, the stage does without batches for a while.
//
// It suits short stages. It does not suit those that are slow, often fail, or
// change the transaction's settings.
func Batch(n int) HostOption {
	return func(h *hosting) error {
		if n < 1 || n > maxBatch {
			return fmt.Errorf("Batch(%d) must be from 1 to %d", n, maxBatch)
		}
		h.batch = n
		return nil
	}
}

// handleDeliveries is what the stage's workers do. The context ends when they are
// told to stop.
func (h *hostedStage) handleDeliveries(ctx context.Context, deliveries []driver.Delivery) {
	var jobs []*job
	size := 0
	for _, delivery := range deliveries {
		if mayHaveCrashed(delivery) {
			h.handleRedelivery(ctx, delivery)
		} else if j := newJob(delivery); h.admit(j) {
			jobs, size = append(jobs, j), size+j.in.ValueBytes()
		}
		if size >= batchBytes {
			h.processAll(jobs)
			jobs, size = nil, 0
		}
	}
	h.processAll(jobs)
}

var errBatchUndone = errors.New("its batch was rolled back, so it runs again alone")

// processAll tries the fresh jobs together. Those with a past, which are likely
// to spoil a batch, run first and one at a time, like those of a batch that fails.
func (h *hostedStage) processAll(jobs []*job) {
	var together []*job
	for _, j := range jobs {
		if len(jobs) == 1 || j.maybeDone || j.Lost() {
			h.processAlone(j)
		} else {
			together = append(together, j)
		}
	}
	if began := time.Now(); len(together) > 1 && began.UnixNano() >= h.noBatchesUntil.Load() && h.node.intake.Err() == nil {
		err := h.executeAndComplete(together...)
		switch {
		case err == nil:
			return
		case errors.Is(err, driver.ErrConflict):
			h.noBatchesUntil.Store(time.Now().Add(conflictRest * time.Since(began)).UnixNano())
		}
		for _, j := range together {
			j.maybeDone = true
			j.conclude(Aborted, errBatchUndone)
		}
	}
	for _, j := range together {
		h.processAlone(j)
	}
}

func (h *hostedStage) processAlone(j *job) {
	if h.node.intake.Err() != nil {
		j.GiveBack()
		return
	}
	h.process(j, h.attempt)
}
