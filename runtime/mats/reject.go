package mats

import (
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// reject counts a failed attempt, and moves the message to wait for its next one
// or to rest as a dead letter. An error means that the job must be tried again.
func (h *hostedStage) reject(j *job, trouble *fault) error {
	if h.node.metBlobOutage(j) {
		// It holds no worker meanwhile, since other messages need no blobs.
		return h.postpone(j, j.attempts, blobOutagePause)
	}
	attempts := j.attempts + 1
	if attempts >= h.retry.Attempts || trouble.reason.Final() {
		return h.deadLetter(j, trouble)
	}
	delay := h.retry.delay(attempts)
	if err := h.postpone(j, attempts, delay); err != nil {
		return err
	}
	h.node.logger.Warn("stage failed; will retry", append(h.troubleAttrs(j, trouble), "delay", delay)...)
	j.conclude(Retried, trouble)
	return nil
}

// postpone has the message come again after a delay, with so many attempts used up.
func (h *hostedStage) postpone(j *job, attempts int, delay time.Duration) error {
	n, m := h.node, j.Message
	m.Headers = flow.WithAttempts(m.Headers, attempts)
	if n.store == nil {
		m.Delay = delay
		n.relay.Deliver([]driver.Message{m}, j.Ack)
		return nil
	}
	// A timer is surer than the broker's delay, which can stall for minutes
	// once a cluster has lost a node.
	return h.replace(j, outbound{Message: m, due: n.clock.Now().Add(delay)})
}

// replace commits a message that takes the place of a failed job's.
func (h *hostedStage) replace(j *job, out outbound) (err error) {
	t := h.node.begin(time.Time{})
	if j.endsWait {
		err = h.unpark(t, j, &out.Message)
	}
	if t.out = []outbound{out}; err == nil {
		err = t.commit(receipt{settled: j.Ack})
	} else {
		t.rollback()
	}
	if err == nil || errors.Is(err, errWaitLost) || errors.Is(err, driver.ErrDuplicate) {
		return err
	}
	return h.node.database.Report(err)
}

// deadLetter fails only for a job that ends a wait.
func (h *hostedStage) deadLetter(j *job, trouble *fault) error {
	n := h.node
	cause := flow.Cause{Stage: h.id, Reason: trouble.reason, Error: trouble.Error(), Attempts: j.attempts + 1, App: n.app, At: n.now()}
	if j.in != nil {
		cause.TraceID = j.in.Flow.TraceID
	}
	if trouble.reason == flow.ReasonUndecodable && j.in != nil { // the decoder may quote a value
		trouble = faultf(trouble.reason, "the message does not fit the stage's types; its dead letter says how")
	}
	m := j.Message
	m.Headers, m.To = cause.Headers(m.Headers), driver.Queue{Name: flow.DeadLetterQueue(h.id)}
	if !j.endsWait {
		n.relay.Deliver([]driver.Message{m}, j.Ack)
	} else if err := h.replace(j, outbound{Message: m}); err != nil {
		return err
	}
	n.logger.Error("stage failed; message dead-lettered", append(h.troubleAttrs(j, trouble), "queue", n.prefix+m.To.Name)...)
	if j.watch == nil { // it never ran
		j.watch = h.newWatch(j)
	}
	j.conclude(DeadLettered, trouble)
	return nil
}

func (h *hostedStage) troubleAttrs(j *job, trouble *fault) []any {
	attrs := []any{"stage", h.id}
	if j.in != nil {
		attrs = logAttrs(j.in)
	}
	return append(attrs, "attempt", j.attempts+1, "reason", string(trouble.reason), "error", flow.Cut(trouble.Error(), 4<<10))
}
