package mats

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// maxSetbacks is how many conflicts or lost connections in a row a message may
// meet, on a database that otherwise works, before they count as its own doing.
const maxSetbacks = 10

// process sees a job through, waiting out outages. If the node stops first, the
// delivery stays unacknowledged and comes again.
func (h *hostedStage) process(j *job, attempt func(*job) error) {
	if attempt(j) != nil && h.node.intake.Err() == nil {
		_ = outage.Retry(h.node.intake, func() error { return attempt(j) })
	}
}

// attempt runs a job beside others. An error means that it must be tried again.
func (h *hostedStage) attempt(j *job) error {
	if done, err := h.skipIfDone(j); done || err != nil {
		return err
	}
	return h.settle(j, h.executeBesideOthers(j))
}

func (h *hostedStage) executeBesideOthers(jobs ...*job) error {
	h.node.solitude.RLock()
	end, err := h.execute(jobs...)
	h.node.solitude.RUnlock()
	if err == nil {
		h.complete(end)
	}
	return err
}

// settle acts on the result of execute. An error means that the job is not to
// blame, and must be tried again.
func (h *hostedStage) settle(j *job, err error) error {
	if err == nil {
		return nil
	}
	defer j.conclude(Aborted, err) // unless it is counted against the job
	switch {
	case errors.Is(err, driver.ErrDuplicate):
		h.dropRepeat(j)
		return nil
	case h.node.alive.Err() != nil:
		return err
	}
	// A duplicate of a finished message may well fail, and an outage makes any
	// stage fail. A look in the inbox rules out both.
	j.maybeDone = true
	if isTransient(err) && !h.keepsMeetingSetbacks(j, err) {
		return err
	}
	if done, err := h.skipIfDone(j); done || err != nil {
		return err
	}
	return h.reject(j, blame(err))
}

func isTransient(err error) bool {
	return errors.Is(err, driver.ErrUnavailable) || errors.Is(err, driver.ErrConflict) || errors.Is(err, errDelayedByOutage)
}

// keepsMeetingSetbacks counts a transient error, and reports whether the job
// has had too many although the database takes other writes.
func (h *hostedStage) keepsMeetingSetbacks(j *job, err error) bool {
	if errors.Is(err, driver.ErrUnavailable) {
		_ = h.node.database.Report(err)
	}
	if j.setbacks++; j.setbacks < maxSetbacks {
		return false
	}
	j.setbacks = 0
	_, err = h.addRuns(j, 0)
	return err == nil
}

// skipIfDone acknowledges a job that an earlier run has committed, and lets go
// of one that the broker has taken back and will deliver again.
func (h *hostedStage) skipIfDone(j *job) (done bool, err error) {
	if j.Lost() {
		return true, nil
	}
	if !j.maybeDone || h.node.store == nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(h.node.alive, relay.StoreTimeout)
	defer cancel()
	done, err = h.node.store.Seen(ctx, h.inboxKey(j))
	if done {
		h.dropRepeat(j)
	}
	return done, h.node.database.Report(err)
}

// dropRepeat disposes of a message that is in the inbox. Its blobs may be its own,
// as after a repeated send, or those that a crash kept from being released.
func (h *hostedStage) dropRepeat(j *job) {
	if j.in.Return.Wait != uuid.Nil { // they have passed to the flow that waited
		j.Ack()
		return
	}
	h.node.releaseAndThen(j.in.Attachments, j.Ack)
}
