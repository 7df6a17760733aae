package mats

import (
	"context"
	"sync/atomic"
	"time"
)

// An ending is what is left to do for jobs that have committed. They are done
// when both the relay and the AfterCommit functions are.
type ending struct {
	jobs                             []*job
	committing, committed, confirmed time.Time
	finished                         atomic.Int32
}

func (e *ending) published() {
	e.confirmed = time.Now()
	e.finish()
}

func (e *ending) finish() {
	if e.finished.Add(1) < 2 {
		return
	}
	if first := e.jobs[0].watch; first != nil {
		first.node.relay.Background(e.acknowledge) // this may be the broker's goroutine
	} else {
		e.acknowledge()
	}
}

// acknowledge waits for the interceptors, so that slow ones slow the stage rather
// than pile up.
func (e *ending) acknowledge() {
	for _, j := range e.jobs {
		if w := j.watch; w != nil {
			w.Commit, w.Publish = e.committed.Sub(e.committing), max(0, e.confirmed.Sub(e.committed))
			w.complete()
		}
		j.Ack()
	}
}

// complete follows execute, once the jobs are no longer in the way of a suspect:
// an AfterCommit function may well wait for other stages.
func (h *hostedStage) complete(e *ending) {
	for _, j := range e.jobs {
		h.runAfterCommit(j)
	}
	e.finish()
}

// runAfterCommit gives each function the stage's time limit, and goes on without
// one that takes longer.
func (h *hostedStage) runAfterCommit(j *job) {
	for _, action := range j.afterCommit {
		ctx, cancel := context.WithTimeout(j.watch.context(h.node.alive), h.timeLimit)
		err := h.node.runners.run(ctx, func() error { return action(ctx) })
		cancel()
		if err != nil {
			h.node.logger.Error("an AfterCommit function failed", append(logAttrs(j.in), "error", err)...)
		}
	}
}
