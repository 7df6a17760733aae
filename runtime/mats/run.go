package mats

import (
	"context"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// run runs a stage's code, and returns the Stage with its one outcome.
func (h *hostedStage) run(t *transaction, j *job, code *handler, in *flow.Envelope) (*Stage, error) {
	ctx, cancel := context.WithTimeout(h.node.alive, h.timeLimit)
	defer cancel()
	s := &Stage{handlers: h.handlers, in: in, attempt: j.attempts + 1}
	s.ctx = s.work.open(ctx, t, in)

	err := h.node.runners.run(ctx, func() error { return code.run(s) })
	spoiled := s.work.close(t)

	switch {
	case isTransient(spoiled):
		return nil, spoiled
	case err != nil && ctx.Err() != nil:
		return nil, faultf(flow.ReasonTimeLimit, "the stage passed its time limit of %v", h.timeLimit)
	case err != nil:
		return nil, err
	case spoiled != nil:
		return nil, faultf(flow.ReasonError, "the stage ignored an error that spoiled its transaction: %v", spoiled)
	}
	return s, nil
}

// runAfterCommit gives each function the stage's time limit, and goes on without
// one that takes longer.
func (h *hostedStage) runAfterCommit(j *job) {
	for _, action := range j.afterCommit {
		ctx, cancel := context.WithTimeout(h.node.alive, h.timeLimit)
		err := h.node.runners.run(ctx, func() error { return action(ctx) })
		cancel()
		if err != nil {
			h.node.logger.Error("an AfterCommit function failed", append(logAttrs(j.in), "error", err)...)
		}
	}
}
