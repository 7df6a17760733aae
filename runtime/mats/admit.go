package mats

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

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
	// afterCommit is what the latest run asked for.
	afterCommit []func(context.Context) error
	// watch is nil unless interceptors are following a run.
	watch *watch
	// blobDoubts belongs to the latest run, and is nil on a node without blobs.
	blobDoubts *atomic.Int32
	// endsWait says that the job is the answer or the timer that continues a parked flow.
	endsWait bool
}

// admit returns the job for a delivery, or nil if it has been seen to otherwise.
func (h *hostedStage) admit(delivery driver.Delivery) *job {
	j := &job{Delivery: delivery, attempts: flow.Attempts(delivery.Headers)}
	j.maybeDone = j.Returns > 0 || j.retried()
	in, err := flow.Decode(delivery.Body)
	switch {
	case err != nil:
	case in.Report:
		err = errors.New("this is the report of a failure, which has no flow left to continue")
	case in.Event && in.To == h.handler.topic:
		in.To = h.id
	case in.Event || in.To != h.id:
		err = fmt.Errorf("the envelope is addressed to %q", in.To)
	}
	if err != nil {
		_ = h.deadLetter(j, &fault{flow.ReasonUndecodable, err})
		return nil
	}
	j.in = in
	switch {
	case in.Expired(h.node.now()), j.Returns > 0 && j.To.Kind == driver.Transient:
		// A run that left no record may have moved the flow on, and another could fork it.
		h.node.logger.Debug("non-persistent flow dropped: expired or delivered again", logAttrs(in)...)
		j.Ack()
	case j.isSuspect() && !h.keepsSuspectsInLine():
		h.node.workers.Go(func() { h.processSuspectLater(j) })
	default:
		return j
	}
	return nil
}

// retried reports whether the message has waited for another run, or been reissued.
func (j *job) retried() bool { return j.Headers[flow.HeaderAttempts] != "" }

func (h *hostedStage) inboxKey(j *job) driver.InboxKey {
	return driver.InboxKey{Stage: h.node.prefix + h.id, MessageID: j.in.ID}
}
