package engine

import (
	"context"
	"errors"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// receiveAgain sees a message through that may have killed an earlier process. Package
// crash says whether it runs, and beside which others.
func (h *hostedStage) receiveAgain(ctx context.Context, d driver.Delivery) {
	m := newMessage(d)
	if !h.pacer.awaitPermit(m) { // This comes first, so that a crash during the wait is not held against it.
		return
	}
	defer h.pacer.release(m)
	suspect := crash.Message{Delivery: d, Stage: h.node.config.Prefix + h.id, Attempts: h.Retry.Attempts}
	h.crashes.Guard(ctx, suspect, func(record *crash.Run) {
		m.Ack = record.Ack
		h.untilDone(m, func() error {
			if record.Crashes > 0 {
				return h.deadLetterCrasher(m, record)
			}
			return h.runOnce(m, func(work func() error) error { return h.isolateRecorded(m, record, work) })
		})
	})
}

// isolateRecorded calls work in the isolation that the message's record asks for.
func (h *hostedStage) isolateRecorded(m *message, record *crash.Run, work func() error) (err error) {
	record.Execute(func() { err = work() })
	if err == nil {
		record.End() // Its AfterCommit functions may wait for other stages.
	}
	// If the broker has stopped waiting, only the inbox can tell the next delivery that this
	// one is done. Without a key there, the run counts against the message.
	ownFault := err != nil && !fault.IsTransient(err) && !errors.Is(err, driver.ErrDuplicate) && !errors.Is(err, errNoPermit) && !h.isAbandoned()
	if m.Lost() && (ownFault || err == nil && h.AtLeastOnce) {
		record.Overran()
	}
	return err
}

func (h *hostedStage) deadLetterCrasher(m *message, record *crash.Run) error {
	r := h.newRun(m)
	if !record.Undecoded {
		if m.Lost() {
			return nil
		}
		if err := h.decode(m); err != nil {
			return h.skip(r, err)
		}
		m.maybeDone = true
		if err := h.checkInbox(m); err != nil {
			return h.skip(r, err)
		}
		r.wonWait = m.in.IsForWait() || h.keyRule != nil // It may have, in the runs that died.
	}
	m.attempts = flow.Attempts(m.Headers) + record.Crashes - 1
	return h.deadLetter(r, fault.Errorf(flow.ReasonCrash,
		"%d times, the process died or the broker stopped waiting while this message was being handled", record.Crashes))
}
