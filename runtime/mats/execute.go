package mats

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// execute is the stage loop: begin, handle, apply, commit, relay. The jobs share
// one transaction. When it returns nil, their acknowledgements are on their way.
func (h *hostedStage) execute(jobs ...*job) error {
	n := h.node
	began := time.Now()
	arrived := jobs[len(jobs)-1].Arrived
	tx := n.begin(arrived)
	var outgoing []driver.Message
	receipt := receipt{unrecorded: h.atLeastOnce, settled: func() {
		for _, j := range jobs {
			j.Ack()
		}
	}}
	for _, j := range jobs {
		messages, err := h.handle(tx, j)
		if failure, ok := err.(*Failure); ok && len(jobs) == 1 { //nolint:errorlint // handle has unwrapped it
			// The stage's SQL is undone, but its answer is recorded like any other.
			tx.rollback()
			tx = n.begin(arrived)
			messages, err = h.apply(j, j.in.State, flow.Fail{Failure: flow.Failure(*failure)})
		}
		if err != nil {
			tx.rollback()
			return err
		}
		outgoing = append(outgoing, messages...)
		if !h.atLeastOnce {
			receipt.keys = append(receipt.keys, h.inboxKey(j))
		}
	}
	receipt.more = len(h.deliveries) > 0
	if err := tx.commit(n.alive, outgoing, receipt); err != nil {
		return err
	}
	if n.logger.Enabled(n.alive, slog.LevelDebug) {
		for _, j := range jobs {
			n.logger.Debug("stage completed", append(logAttrs(j.in), "batch", len(jobs), "took", time.Since(began))...)
		}
	}
	return nil
}

// handle runs the stage's code, and returns all that it sends. The error is a
// *Failure, a *fault, or else the store's or the node's own.
func (h *hostedStage) handle(tx transaction, j *job) ([]driver.Message, error) {
	run := h.handler.run
	if j.in.Failure != nil {
		if run = h.handler.catch; run == nil {
			return h.apply(j, j.in.State, flow.Fail{Failure: *j.in.Failure})
		}
	}
	ctx, cancel := context.WithTimeout(h.node.alive, h.timeLimit)
	defer cancel()
	s := &Stage{in: j.in, attempt: j.attempts + 1}
	s.ctx = s.work.open(ctx, tx, j.in)

	// On a goroutine of its own, so that code that hangs can be left behind.
	result := make(chan error, 1)
	go runGuarded(run, s, result)
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	}
	sends, spoiled := s.work.close()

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
	messages, err := h.apply(j, s.state, *s.outcomes[0])
	return append(sends, messages...), err
}

// runGuarded sends nil, a *Failure or a *fault, however the code ends.
func runGuarded(run func(*Stage) error, s *Stage, result chan<- error) {
	returned := false
	defer func() {
		if value := recover(); value != nil {
			result <- faultf(flow.ReasonPanic, "panic: %v\n\n%s", value, debug.Stack())
		} else if !returned {
			result <- faultf(flow.ReasonPanic, "the stage called runtime.Goexit")
		}
	}()
	err := classify(run(s))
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

// apply returns the messages that carry the flow on.
func (h *hostedStage) apply(j *job, state []byte, decision flow.Decision) ([]driver.Message, error) {
	outgoing, err := flow.Apply(flow.Run{In: j.in, State: state, App: h.node.app, Now: h.node.now().UnixMilli()}, decision)
	if err != nil {
		return nil, blame(err)
	}
	messages := make([]driver.Message, len(outgoing))
	for i, out := range outgoing {
		if messages[i], err = encode(out); err != nil {
			return nil, blame(err)
		}
	}
	return messages, nil
}

func encode(out flow.Outgoing) (driver.Message, error) {
	m := driver.Message{To: driver.Queue{Name: out.Queue}, ID: out.Envelope.ID.String(), Headers: out.Headers}
	if out.Private {
		m.To.Kind = driver.Private
	}
	var err error
	m.Body, err = flow.Encode(out.Envelope)
	return m, err
}
