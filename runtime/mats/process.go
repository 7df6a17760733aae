package mats

import (
	"errors"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// maxTransientFailures is how many conflicts or lost connections in a row a message may
// meet, on a database that otherwise works, before they count as its own doing.
const maxTransientFailures = 10

// process sees a job through, waiting out outages. If the node stops first, the
// delivery stays unacknowledged and comes again.
func (h *hostedStage) process(j *job, attempt func(*job) error) {
	if attempt(j) == nil || h.node.intake.Err() != nil {
		return
	}
	if outage.Retry(h.node.intake, func() error { return attempt(j) }) == nil && !j.Lost() {
		_ = h.node.database.ReportWrite(nil)
	}
}

// attempt runs a job. An error means that it must be tried again.
func (h *hostedStage) attempt(j *job) error {
	if done, err := h.skipIfDone(j); done || err != nil {
		return err
	}
	return h.settle(j, h.executeAndComplete(j))
}

func (h *hostedStage) executeAndComplete(jobs ...*job) (err error) {
	var end *ending
	if jobs[0].recorded != nil { // it is never in a batch
		end, err = h.executeRedelivered(jobs[0])
	} else {
		h.node.isolation.Share(func() { end, err = h.execute(jobs...) })
	}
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
	if isTransient(err) && !h.countTransientFailure(j, err) {
		return err
	}
	if done, err := h.skipIfDone(j); done || err != nil {
		return err
	}
	return h.reject(j, blame(err))
}

// isOutage reports whether err may well pass by itself.
func isOutage(err error) bool {
	return errors.Is(err, driver.ErrUnavailable) || errors.Is(err, driver.ErrConflict)
}

// isTransient reports whether a run that ended with err is repeated at no cost.
func isTransient(err error) bool {
	return isOutage(err) || errors.Is(err, driver.ErrRuntimeSQL) || errors.Is(err, errDelayedByOutage)
}

// isOwnFault reports whether a run that ended with err has used an attempt.
func (h *hostedStage) isOwnFault(err error) bool {
	return !isTransient(err) && !errors.Is(err, driver.ErrDuplicate) && h.node.alive.Err() == nil
}

// countTransientFailure reports whether the job has had so many in a row that they
// must be its own doing. One counts only if the database takes other writes at that
// moment, so that an outage adds nothing, whenever it ends.
func (h *hostedStage) countTransientFailure(j *job, err error) (tooMany bool) {
	conflict := errors.Is(err, driver.ErrConflict)
	if !conflict && !errors.Is(err, errDelayedByOutage) {
		_ = h.node.database.Report(err)
	}
	if errors.Is(err, driver.ErrRuntimeSQL) {
		return false
	}
	if !conflict && h.probeDatabase(j) != nil {
		j.transientFailures = 0
		return false
	}
	j.transientFailures = (j.transientFailures + 1) % maxTransientFailures
	return j.transientFailures == 0
}

// probeDatabase makes a write that changes nothing.
func (h *hostedStage) probeDatabase(j *job) error {
	ctx, cancel := driver.WithTimeLimit(h.node.alive, relay.StoreTimeout)
	defer cancel()
	_, err := h.node.store.AddRuns(ctx, h.inboxKey(j), 0, h.node.clock.Now())
	return h.node.database.ReportWrite(err)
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
	ctx, cancel := driver.WithTimeLimit(h.node.alive, relay.StoreTimeout)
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
	h.node.keeper.ReleaseRepeat(j.in, j.Ack)
}
