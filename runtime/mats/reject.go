package mats

import (
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// reject counts a failed attempt, and moves the message to wait for its next one
// or to rest as a dead letter. An error means that the job must be tried again.
func (h *hostedStage) reject(j *job, trouble *fault) error {
	if h.node.metBlobOutage(j) {
		// It holds no worker meanwhile, since other messages need no blobs.
		return h.node.postpone(j, j.attempts, attach.OutagePause)
	}
	attempts := j.attempts + 1
	if attempts >= h.retry.Attempts || trouble.reason.Final() {
		return h.deadLetter(j, trouble)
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
	return n.setAside(j, outbound{Message: m, due: n.clock.Now().Add(delay)}, func(t *transaction, r *reunion, _ *driver.Message) error {
		if j.in.MayBeLost() { // so its wait keeps the timer
			return nil
		}
		return t.decideWait(r)
	})
}

// setAside commits the retry or the dead letter of a job. If the job has won a
// wait, seeTo joins in.
func (n *Node) setAside(j *job, out outbound, seeTo func(*transaction, *reunion, *driver.Message) error) error {
	t, r, err := n.beginAfterFailure(j)
	if err != nil {
		return n.database.Report(err)
	}
	if r != nil {
		if err := seeTo(t, r, &out.Message); err != nil {
			t.rollback()
			return n.database.Report(err)
		}
	}
	t.out = []outbound{out}
	if err = t.commit(receipt{settled: j.Ack}); errors.Is(err, driver.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrCommitUnknown, n.database.Report(err))
	}
	return err
}

// deadLetter fails only for a job that ends a wait.
func (h *hostedStage) deadLetter(j *job, trouble *fault) (err error) {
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
	if j.endsWait {
		err = n.setAside(j, outbound{Message: m}, func(t *transaction, r *reunion, letter *driver.Message) error {
			return t.unpark(r, letter, j.in, h.inboxKey(j))
		})
	} else {
		n.relay.Deliver([]driver.Message{m}, j.Ack)
	}
	if err != nil && !errors.Is(err, ErrCommitUnknown) { // better told of twice than never
		return err
	}
	n.logger.Error("stage failed; message dead-lettered", append(h.troubleAttrs(j, trouble), "queue", n.prefix+m.To.Name)...)
	if j.watch == nil { // it never ran
		j.watch = h.newWatch(j)
	}
	j.conclude(DeadLettered, trouble)
	return err
}

func (h *hostedStage) troubleAttrs(j *job, trouble *fault) []any {
	attrs := []any{"stage", h.id}
	if j.in != nil {
		attrs = logAttrs(j.in)
	}
	return append(attrs, "attempt", j.attempts+1, "reason", string(trouble.reason), "error", flow.Cut(trouble.Error(), 4<<10))
}
