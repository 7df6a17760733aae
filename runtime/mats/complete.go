package mats

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An ending is what is left to do for jobs that have committed. They are done
// when both the relay and the AfterCommit functions are.
type ending struct {
	stage                                   *hostedStage
	jobs                                    []*job
	began, committing, committed, confirmed time.Time
	finished                                atomic.Int32
}

func (e *ending) published() {
	e.confirmed = time.Now()
	e.finish()
}

func (e *ending) finish() {
	if e.finished.Add(1) < 2 {
		return
	}
	if !slices.ContainsFunc(e.jobs, func(j *job) bool { return j.watch != nil }) {
		e.acknowledge()
	} else if r := &e.stage.reports; r.add(e) {
		e.stage.node.relay.Background(r.drain) // this may be the broker's goroutine
	}
}

// reports are the endings of a stage that interceptors have yet to hear of.
// Confirmations come in bursts, and one goroutine does for a whole burst.
type reports struct {
	mu       sync.Mutex
	waiting  []*ending
	draining bool
}

// add reports whether drain has to be started.
func (r *reports) add(e *ending) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first = !r.draining
	r.waiting, r.draining = append(r.waiting, e), true
	return first
}

func (r *reports) drain() {
	for endings := r.take(); endings != nil; endings = r.take() {
		for _, e := range endings {
			e.acknowledge()
		}
	}
}

func (r *reports) take() (endings []*ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	endings, r.waiting, r.draining = r.waiting, nil, r.waiting != nil
	return endings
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
	h.countCommitted(e)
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
