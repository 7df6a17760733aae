package mats

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// run runs a stage's code, and returns the Stage with its one outcome.
func (h *hostedStage) run(t *transaction, j *job, code *handler, in *flow.Envelope) (*Stage, error) {
	began := time.Now()
	ctx, cancel := t.withTimeLimit(h.timeLimit)
	defer cancel()
	s := &Stage{handlers: h.handlers, in: in, attempt: j.attempts + 1}
	s.ctx = s.work.open(ctx, t, in)

	err := h.node.runners.run(ctx, func() error { return code.run(s) })
	spoiled := s.work.close(t)

	switch {
	case isTransient(spoiled):
		return nil, spoiled
	case err != nil && ctx.Err() != nil && h.node.database.FailedSince(began):
		return nil, fmt.Errorf("%w: the stage ran out of time while the database was in trouble", driver.ErrConflict)
	case err != nil && ctx.Err() != nil:
		return nil, faultf(flow.ReasonTimeLimit, "the stage passed its time limit of %v", h.timeLimit)
	case err != nil:
		return nil, err
	case spoiled != nil:
		return nil, faultf(flow.ReasonError, "the stage ignored an error that spoiled its transaction: %v", spoiled)
	}
	return s, nil
}

// withTimeLimit returns a context that ends after the limit, not counting the
// wait for a connection, which is other messages' doing.
func (t *transaction) withTimeLimit(limit time.Duration) (context.Context, context.CancelFunc) {
	waited := func() time.Duration { return 0 }
	if t.sql != nil {
		waited = t.sql.Waited
	}
	ctx, cancel := context.WithCancelCause(t.node.alive)
	deadline := time.Now().Add(limit - waited())
	var check func()
	check = func() {
		if left := time.Until(deadline.Add(waited())); left <= 0 {
			cancel(context.DeadlineExceeded)
		} else if ctx.Err() == nil {
			time.AfterFunc(max(left, 10*time.Millisecond), check)
		}
	}
	timer := time.AfterFunc(limit, check)
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// complete follows execute, once the jobs are no longer in the way of a suspect:
// an AfterCommit function may well wait for other stages.
func (h *hostedStage) complete(jobs ...*job) {
	for _, j := range jobs {
		h.runAfterCommit(j)
	}
	jobs[0].finish()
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
