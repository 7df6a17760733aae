package mats

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// run runs a stage's code, and returns the Stage with its one outcome.
func (h *hostedStage) run(t *transaction, j *job, code *handler, in *flow.Envelope) (*Stage, error) {
	ctx, cancel := context.WithTimeout(h.node.alive, h.timeLimit)
	defer cancel()
	s := &Stage{handlers: h.handlers, in: in, attempt: j.attempts + 1}
	s.ctx = s.work.open(ctx, t, in)

	// On a goroutine of its own, so that code that hangs can be left behind.
	result := make(chan error, 1)
	go runGuarded(func() error { return code.run(s) }, result)
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	}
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
		result := make(chan error, 1)
		go runGuarded(func() error { return action(ctx) }, result)
		var err error
		select {
		case err = <-result:
		case <-ctx.Done():
			err = ctx.Err()
		}
		cancel()
		if err != nil {
			h.node.logger.Error("an AfterCommit function failed", append(logAttrs(j.in), "error", err)...)
		}
	}
}

// runGuarded sends nil, a *Failure or a *fault, however the code ends.
func runGuarded(code func() error, result chan<- error) {
	returned := false
	defer func() {
		if value := recover(); value != nil {
			result <- faultf(flow.ReasonPanic, "panic: %v\n\n%s", value, debug.Stack())
		} else if !returned {
			result <- faultf(flow.ReasonPanic, "the stage called runtime.Goexit")
		}
	}()
	err := classify(code())
	returned = true
	result <- err
}

func classify(err error) error {
	if err == nil {
		return nil
	}
	trouble := blame(err)
	failure, failed := errors.AsType[*Failure](err)
	switch {
	case !failed || trouble.reason.Final():
		return trouble
	case failure == nil:
		return faultf(flow.ReasonRefused, "the stage returned a nil *mats.Failure as its error; return a plain nil")
	}
	return failure
}
