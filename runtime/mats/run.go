package mats

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// errDelayedByOutage is transient: it costs no attempt.
var errDelayedByOutage = errors.New("the stage ran out of time while the database was in trouble")

// run runs a stage's code, and returns the Stage with its one outcome.
func (h *hostedStage) run(t *transaction, j *job, code *handler, in *flow.Envelope) (*Stage, error) {
	began := time.Now()
	ctx, cancel := t.withTimeLimit(j.context(h.node), h.timeLimit)
	defer cancel()
	s := &Stage{handlers: h.handlers, in: in, attempt: j.attempts + 1}
	s.ctx = s.work.open(ctx, t, in)

	interceptors := j.watch.around()
	err := h.node.runners.run(ctx, func() error { return s.handle(interceptors, code) })
	spoiled := s.work.close(t)
	j.watch.handled(began, s)

	switch {
	case isTransient(spoiled):
		return nil, spoiled
	case err != nil && ctx.Err() != nil && h.node.database.FailedSince(began):
		return nil, errDelayedByOutage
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
func (t *transaction) withTimeLimit(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	waited := func() time.Duration { return 0 }
	if t.sql != nil {
		waited = t.sql.Waited
	}
	ctx, cancel := context.WithCancelCause(parent)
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
