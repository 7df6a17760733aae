package mats

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// maxFanOut bounds the messages of one outcome, which are all in memory at once.
const maxFanOut = 256 << 20

// execute is the stage loop: begin, handle, apply, commit, relay. The jobs share
// one transaction. Unless it fails, they have committed, and complete is due.
func (h *hostedStage) execute(jobs ...*job) (*ending, error) {
	n := h.node
	arrived := jobs[len(jobs)-1].Arrived
	t := n.begin(arrived)
	t.shared = len(jobs) > 1
	end := &ending{stage: h, jobs: jobs, began: time.Now()}
	receipt := receipt{unrecorded: h.atLeastOnce, dispensable: true, settled: end.published}
	for _, j := range jobs {
		j.afterCommit, j.endsWait, j.failed = nil, false, false
		if n.blobs != nil {
			j.unfinishedBlobOps = new(atomic.Int32)
		}
		earlier := len(t.out)
		err := h.receive(j)
		if err == nil {
			err = h.handle(t, j, nil)
		}
		if failure, ok := err.(*Failure); ok && !t.shared { //nolint:errorlint // classify has unwrapped it
			// The stage's SQL is undone, but its answer is recorded like any other.
			t.rollback()
			t, j.afterCommit = n.begin(arrived), nil
			err = h.handle(t, j, failure)
		}
		if err != nil {
			t.rollback()
			return nil, err
		}
		j.watch.sent(t.out[earlier:]...)
		// A flow that another version of the endpoint has parked depends on the record.
		receipt.unrecorded = receipt.unrecorded && j.in.Return.Wait == uuid.Nil
		t.keys = append(t.keys, h.inboxKey(j))
		receipt.dispensable = receipt.dispensable && j.in.Flow.ExpiresAt != 0 && !j.in.Repeats && !j.retried() // a retry can come twice
	}
	receipt.more = h.pool.Waiting() > 0
	end.committing = time.Now()
	err := t.commit(receipt)
	end.committed = time.Now()
	return end, err
}

// handle adds to a transaction all that follows from a job. If failure is not
// nil, it takes the place of the stage's code. The error is a *Failure, a
// *fault, or else the store's or the node's own.
func (h *hostedStage) handle(t *transaction, j *job, failure *Failure) error {
	var ended *driver.Wait
	in := j.in
	if in.Return.Wait != uuid.Nil {
		r, late, err := t.rejoin(j)
		reply := attach.Reply{Envelope: in}
		if r == nil && !late { // the gather goes on
			reply.Kept = in.Attachments
		}
		t.replies = append(t.replies, reply)
		if j.endsWait = r != nil; j.endsWait {
			ended, err = t.secure(j, r)
		} else if late && err == nil {
			t.consumed = append(t.consumed, in.Attachments...)
			_, err = h.apply(t, j, flow.Run{In: in}, flow.Late{})
			if (flow.Late{}).DropsSuccess(in) { // a repeat gets this far too, but does not commit
				j.afterCommit = append(j.afterCommit, func(context.Context) error { h.node.reportLateSuccess(j.in); return nil })
			}
		}
		if r == nil || err != nil {
			return err
		}
		in = r.in
	}
	begun, err := h.runStages(t, j, in, failure)
	if err == nil && ended != nil { // last, so that its locks are brief
		err = t.deleteWait(ended)
	}
	if err == nil && begun != nil {
		err = t.park(begun)
	}
	return err
}

// runStages runs a message's stage, and those that it moves directly on to. It
// returns the wait that the flow is to be parked in, if any.
func (h *hostedStage) runStages(t *transaction, j *job, in *flow.Envelope, failure *Failure) (*flow.Wait, error) {
	t.consumed = append(t.consumed, in.Attachments...)
	for {
		_, name := flow.SplitStage(in.To)
		code := h.handlers[name]
		run := flow.Run{State: in.State}
		var decision flow.Decision
		run.In, decision = flow.Receive(in, code.catches)
		if failure != nil {
			decision = flow.Fail{Failure: flow.Failure(*failure)}
		}
		if decision == nil {
			s, err := h.run(t, j, code, run.In)
			if err != nil {
				return nil, err
			}
			run.State, run.Attachments, decision = s.state, s.attachments, *s.outcomes[0]
			j.afterCommit = append(j.afterCommit, s.afterCommit...)
		}
		if fail, ok := decision.(flow.Fail); ok {
			j.failed = true
			j.watch.failed(Failure(fail.Failure))
		}
		changes, err := h.apply(t, j, run, decision)
		if in = changes.Direct; in == nil || err != nil {
			return changes.Wait, err
		}
	}
}

// apply returns a decision's changes, having added its messages to a transaction.
func (h *hostedStage) apply(t *transaction, j *job, run flow.Run, decision flow.Decision) (flow.Changes, error) {
	n := h.node
	run.App, run.Now = n.app, n.now()
	changes, err := flow.Apply(run, decision)
	if err != nil {
		return changes, blame(err)
	}
	ctx := j.context(n)
	if len(run.Attachments)+len(run.In.Attachments) > 0 { // they may have to be stored
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, h.timeLimit)
		defer cancel()
	}
	size := 0
	for _, outgoing := range changes.Messages {
		out, err := n.encode(ctx, outgoing)
		if err != nil {
			return changes, blame(err)
		}
		t.out = append(t.out, out)
		if size += len(out.Body); size > maxFanOut {
			return changes, faultf(flow.ReasonRefused, "the requests of a gather may take %d bytes together on the wire", maxFanOut)
		}
	}
	return changes, nil
}
