package mats

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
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
	// transientFailures counts the runs in a row that met a conflict or lost their connection.
	transientFailures int
	// afterCommit is what the latest run asked for.
	afterCommit []func(context.Context) error
	// watch is nil unless interceptors are following a run.
	watch *watch
	// unfinishedBlobOps belongs to the latest run, and is nil on a node without blobs.
	unfinishedBlobOps *atomic.Int32
	// endsWait says that the job is the answer or the timer that continues a parked flow.
	endsWait bool
	// recorded is set if the message may have killed an earlier process.
	recorded *crash.Run
	// failed says that the latest run answered with a Failure.
	failed bool
	// runs are those of the stage that has admitted it.
	runs *runstats.Recorder
}

func newJob(delivery driver.Delivery) *job {
	j := &job{Delivery: delivery, attempts: flow.Attempts(delivery.Headers)}
	j.maybeDone = j.Returns > 0 || j.retried()
	return j
}

// admit decodes a job's message. It reports false if it has disposed of the message.
func (h *hostedStage) admit(j *job) bool {
	j.runs = h.runs
	in, err := flow.Decode(j.Body)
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
		return false
	}
	j.in = in
	if in.Expired(h.node.now()) || j.Returns > 0 && j.To.Kind == driver.Transient {
		// A run that left no record may have moved the flow on, and another could fork it.
		h.node.logger.Debug("non-persistent flow dropped: expired or delivered again", logAttrs(in)...)
		j.Ack()
		return false
	}
	return true
}

// retried reports whether the message has waited for another run, or been reissued.
func (j *job) retried() bool { return j.Headers[flow.HeaderAttempts] != "" }

func (h *hostedStage) inboxKey(j *job) driver.InboxKey {
	return driver.InboxKey{Stage: h.node.prefix + h.id, MessageID: j.in.ID}
}
