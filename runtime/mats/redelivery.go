package mats

import (
	"context"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func (n *Node) newCrashDetector() crash.Detector {
	if n.store == nil {
		return crash.Unrecorded{Isolation: n.isolation, Go: n.workers.Go}
	}
	return &crash.Recorded{Isolation: n.isolation, Counts: n.store, Clock: n.clock, Database: n.database, Go: n.relay.Background}
}

// mayHaveCrashed is false for a non-persistent message, which never runs twice.
func mayHaveCrashed(d driver.Delivery) bool { return d.Returns > 0 && d.To.Kind != driver.Transient }

// handleRedelivery sees a message through that may have killed an earlier process.
func (h *hostedStage) handleRedelivery(ctx context.Context, d driver.Delivery) {
	m := crash.Message{Delivery: d, Stage: h.node.prefix + h.id, Attempts: h.retry.Attempts}
	h.node.crashes.Guard(ctx, m, func(run *crash.Run) {
		d.Ack = run.Ack
		j := newJob(d)
		j.recorded = run
		switch {
		case run.Undecoded:
			_ = h.deadLetterCrasher(j) // it ends no wait, so this cannot fail
		case !h.admit(j):
		case run.Crashes > 0:
			h.process(j, h.deadLetterCrasher)
		default:
			h.process(j, h.attempt)
		}
	})
}

func (h *hostedStage) deadLetterCrasher(j *job) error {
	if j.in != nil {
		if done, err := h.skipIfDone(j); done || err != nil {
			return err
		}
		j.endsWait = j.in.Return.Wait != uuid.Nil && h.node.store != nil // it may have, in the runs that died
	}
	crashes := j.recorded.Crashes
	j.attempts = flow.Attempts(j.Headers) + crashes - 1
	return h.deadLetter(j, faultf(flow.ReasonCrash, "%d times, the process died or the broker stopped waiting while this message was being handled", crashes))
}

// executeRedelivered is execute in the isolation that the job's record asks for.
func (h *hostedStage) executeRedelivered(j *job) (end *ending, err error) {
	j.recorded.Execute(func() { end, err = h.execute(j) })
	if err == nil {
		j.recorded.End() // AfterCommit functions may wait for other stages
	}
	// Only the inbox can tell the next delivery that this one is done.
	if j.Lost() && (err == nil && h.atLeastOnce || err != nil && h.isOwnFault(err)) {
		j.recorded.Overran()
	}
	return end, err
}
