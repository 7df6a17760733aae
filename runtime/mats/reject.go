package mats

import (
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// reject counts a failed attempt, and moves the message to wait for its next one
// or to rest as a dead letter. An error means that the database is away.
func (h *hostedStage) reject(j *job, trouble *fault) error {
	if err := h.node.disarm(j); err != nil {
		return err
	}
	if h.node.metBlobOutage(j) {
		// It holds no worker meanwhile, since other messages need no blobs.
		return h.node.postpone(j, j.attempts, blobOutagePause)
	}
	attempts := j.attempts + 1
	if attempts >= h.retry.Attempts || trouble.reason.Final() {
		h.deadLetter(j, trouble)
		return nil
	}
	delay := h.retry.delay(attempts)
	if err := h.node.postpone(j, attempts, delay); err != nil {
		return err
	}
	h.node.logger.Warn("stage failed; will retry", append(h.troubleAttrs(j, trouble), "delay", delay)...)
	j.conclude(Retried, trouble)
	return nil
}

// postpone has the message come again after a delay, with so many attempts used up.
func (n *Node) postpone(j *job, attempts int, delay time.Duration) error {
	m := j.Message
	m.Headers = flow.WithAttempts(m.Headers, attempts)
	if n.store == nil {
		m.Delay = delay
		n.relay.Deliver([]driver.Message{m}, j.Ack)
		return nil
	}
	// A timer is surer than the broker's delay, which can stall for minutes
	// once a cluster has lost a node.
	t := n.begin(time.Time{})
	t.out = []outbound{{Message: m, due: n.clock.Now().Add(delay)}}
	if err := t.commit(receipt{settled: j.Ack}); err != nil {
		return n.database.Report(err)
	}
	return nil
}

func (h *hostedStage) deadLetter(j *job, trouble *fault) {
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
	n.logger.Error("stage failed; message dead-lettered", append(h.troubleAttrs(j, trouble), "queue", n.prefix+m.To.Name)...)
	n.relay.Deliver([]driver.Message{m}, j.Ack)
	if j.watch == nil { // it never ran
		j.watch = h.newWatch(j)
	}
	j.conclude(DeadLettered, trouble)
}

func (h *hostedStage) troubleAttrs(j *job, trouble *fault) []any {
	attrs := []any{"stage", h.id}
	if j.in != nil {
		attrs = logAttrs(j.in)
	}
	return append(attrs, "attempt", j.attempts+1, "reason", string(trouble.reason), "error", flow.Cut(trouble.Error(), 4<<10))
}
