package engine

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
)

// maxFanOut bounds the messages of one decision, which are all in memory at once.
const maxFanOut = 256 << 20

var errDropped = errors.New("non-persistent flow dropped: expired or delivered again")

// decode gives a message its envelope, or says why it is not to run. It does so only once.
func (h *hostedStage) decode(m *message) error {
	if m.in != nil || m.refusal != nil {
		return m.refusal
	}
	in, err := h.envelopeOf(m)
	switch {
	case err != nil:
		m.refusal = &fault.Fault{Reason: flow.ReasonUndecodable, Err: err}
	case in.Report:
		m.refusal = fault.Errorf(flow.ReasonUndecodable, "this is the report of a failure, which has no flow left to continue")
	case in.Event && in.To != h.handler.Topic, !in.Event && in.To != h.id:
		m.refusal = fault.Errorf(flow.ReasonUndecodable, "the envelope is addressed to %q", in.To)
	default:
		in.To, m.in = h.id, in
		// A run that left no record may have moved a non-persistent flow on, and another could fork it.
		if in.Expired(h.node.now()) || m.Returns > 0 && m.To.Kind == driver.Transient {
			m.refusal = errDropped
		}
	}
	return m.refusal
}

func (h *hostedStage) inboxKey(m *message) driver.InboxKey {
	return driver.InboxKey{Stage: h.node.config.Prefix + h.id, MessageID: m.in.ID}
}

// checkInbox returns driver.ErrDuplicate for a message that an earlier run has committed. It
// looks only if there is reason to, since the commit would find the key anyway.
func (h *hostedStage) checkInbox(m *message) error {
	if !m.maybeDone {
		return nil
	}
	seen, err := h.node.db.Seen(h.node.life.Until(lifecycle.Disconnecting), h.inboxKey(m))
	if seen {
		return driver.ErrDuplicate
	}
	m.maybeDone = err != nil
	return err
}

// handle returns what a stage decides about its input. The stage's function is not called if
// the flow decides by itself, as when a failure passes through a stage that does not catch it.
func (h *hostedStage) handle(r *run, in *flow.Envelope) (result flow.Run, decision flow.Decision, err error) {
	r.tx.ReleaseBlobs(in.Attachments)
	_, name := flow.SplitStage(in.To)
	handler := h.handlers[name]
	result.State = in.State
	result.In, decision = flow.Receive(in, handler.Catches)
	if r.failure != nil && in.Abort == nil {
		decision = flow.Fail{Failure: flow.Failure(*r.failure)}
	}
	if decision == nil {
		if !h.pacer.use(r.message) {
			return result, nil, errNoPermit
		}
		s, err := h.callStage(r, handler, result.In)
		if err != nil {
			return result, nil, err
		}
		result.State, result.Attachments, decision = s.state, s.attachments, h.pacer.adjust(*s.decisions[0])
		r.afterCommit = append(r.afterCommit, s.afterCommit...)
	}
	if fail, failed := decision.(flow.Fail); failed {
		r.Verdict, r.Err = Failed, new(fault.Failure(fail.Failure))
	}
	return result, decision, nil
}

// callStage calls a stage's function within its time limit, and returns the Stage with its
// one decision. The error is a *fault.Failure, a *fault.Fault, or else transient.
func (h *hostedStage) callStage(r *run, handler *Handler, in *flow.Envelope) (*Stage, error) {
	began := time.Now()
	ctx, cancel := r.tx.WithTimeLimit(r.ctx, h.TimeLimit)
	defer cancel()
	s, observer := &Stage{hosted: h, in: in, attempt: r.attempts + 1}, r.observer
	s.ctx, s.unit = r.tx.Open(ctx, in)

	err := h.node.runners.Run(ctx, func() error { return h.node.config.StageError(observer.Handle(s, handler.Run)) })
	spoiled := s.unit.Close()
	r.Handler, r.Measurements = r.Handler+time.Since(began), s.addMeasurementsTo(r.Measurements)

	switch {
	case fault.IsTransient(spoiled):
		return nil, spoiled
	case err != nil && ctx.Err() != nil && h.node.dbTracker.FailedSince(began):
		return nil, fault.ErrDelayedByOutage
	case err != nil && ctx.Err() != nil:
		return nil, fault.Errorf(flow.ReasonTimeLimit, "the stage passed its time limit of %v", h.TimeLimit)
	case err != nil:
		return nil, err
	case spoiled != nil:
		return nil, fault.Errorf(flow.ReasonError, "the stage ignored an error that spoiled its transaction: %v", spoiled)
	}
	return s, nil
}

// apply returns the changes that follow from a decision, having added their messages to the
// run's transaction.
func (h *hostedStage) apply(r *run, result flow.Run, decision flow.Decision) (flow.Changes, error) {
	result.App, result.Now = h.node.config.App, h.node.now()
	changes, err := flow.Apply(result, decision)
	if err != nil {
		return changes, fault.From(err)
	}
	ctx := r.ctx
	if len(result.Attachments)+len(result.In.Attachments) > 0 { // They may have to be stored.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, h.TimeLimit)
		defer cancel()
	}
	total := 0
	for _, outgoing := range changes.Messages {
		size, err := r.tx.Send(ctx, outgoing)
		if err != nil {
			return changes, fault.From(err)
		}
		if total += size; total > maxFanOut {
			return changes, fault.Refusef("the requests of a gather may take %d bytes together on the wire", maxFanOut)
		}
	}
	return changes, nil
}
