package mats

import (
	"context"
	"fmt"
	"math"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A hostedStage is a stage as this node runs it: a queue and its workers.
type hostedStage struct {
	node    *Node
	id      string
	handler handler
	hosting

	deliveries chan driver.Delivery
	consumer   driver.Consumer
}

// prefetch covers the messages being handled, those that await the broker's
// confirmation of what they sent, and enough in hand to keep the workers busy.
func (h hosting) prefetch() int { return min(max(8, 4*h.batch)*h.concurrency, math.MaxUint16) }

func (h *hostedStage) consume(ctx context.Context) error {
	consumer, err := h.node.conn.Consume(ctx, driver.Queue{Name: h.id}, h.prefetch(), h.deliveries)
	if err != nil {
		return fmt.Errorf("stage %s: %w", h.id, err)
	}
	h.consumer = consumer
	return nil
}

func (h *hostedStage) cancel() {
	if h.consumer != nil {
		h.consumer.Cancel()
	}
}

// A job is a delivery on its way through a stage.
type job struct {
	driver.Delivery
	// in is nil if the delivery holds no envelope for this stage.
	in *flow.Envelope
	// attempts counts those that failed before this delivery.
	attempts int
	// maybeDone says that an earlier run may have committed.
	maybeDone bool
	// setbacks counts the runs in a row that ended in a conflict or an outage.
	setbacks int
}

func (h *hostedStage) work() {
	stopping := h.node.intake.Done()
	for !isClosed(stopping) {
		select {
		case <-stopping:
		case delivery := <-h.deliveries:
			h.processAll(h.admitBatch(delivery))
		}
	}
}

// admit returns the job for a delivery, or nil if it has been seen to otherwise.
func (h *hostedStage) admit(delivery driver.Delivery) *job {
	j := &job{Delivery: delivery, attempts: flow.Attempts(delivery.Headers)}
	j.maybeDone = j.Returns > 0 || j.Headers[flow.HeaderAttempts] != ""
	in, err := flow.Decode(delivery.Body)
	if err == nil && in.To != h.id {
		err = fmt.Errorf("the envelope is addressed to %q", in.To)
	}
	if err != nil {
		h.reject(j, &fault{flow.ReasonUndecodable, err})
		return nil
	}
	j.in = in
	if j.Returns >= suspectReturns {
		h.node.workers.Go(func() { h.processSuspect(j) })
		return nil
	}
	return j
}

func (h *hostedStage) inboxKey(j *job) driver.InboxKey {
	return driver.InboxKey{Stage: h.node.prefix + h.id, MessageID: j.in.ID}
}
