package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A pendingAck is the runs of a transaction that has committed. Their messages are
// acknowledged when two things are done: the publishing, and the AfterCommit functions.
type pendingAck struct {
	stage                                   *hostedStage
	runs                                    []*run
	began, committing, committed, confirmed time.Time
	done                                    atomic.Int32
	yielded                                 bool
}

// yield gives the worker's place to the next message, while the commit is made. A redelivered
// message keeps it, since those that took it might have to wait for the end of this one.
func (a *pendingAck) yield() { a.yielded = a.runs[0].Returns == 0 && a.stage.pool.Yield() }

// published may be called on the broker's goroutine.
func (a *pendingAck) published() {
	a.confirmed = time.Now()
	a.oneDone()
}

// complete follows the commit, once the runs are no longer in the way of a message that
// needs the node to itself: an AfterCommit function may well wait for other stages.
func (a *pendingAck) complete() {
	a.committed = time.Now()
	a.stage.count(a.committed, a.committed.Sub(a.began), a.runs...)
	for _, r := range a.runs {
		// A slow broker must not keep the values that were sent in memory, beside their messages.
		if r.tx = nil; !r.isObserved() {
			r.Sent = nil
		}
		for _, action := range r.afterCommit {
			a.stage.runAfterCommit(r, action)
		}
	}
	a.oneDone()
}

// runAfterCommit gives a function the stage's time limit, and goes on without one that takes longer.
func (h *hostedStage) runAfterCommit(r *run, action func(context.Context) error) {
	ctx, cancel := context.WithTimeout(r.ctx, h.TimeLimit)
	defer cancel()
	if err := h.node.runners.Run(ctx, func() error { return h.node.config.StageError(action(ctx)) }); err != nil {
		h.node.config.Logger.Error("an AfterCommit function failed", append(logAttrs(r.in), "error", err)...)
	}
}

func (a *pendingAck) oneDone() {
	if a.done.Add(1) < 2 {
		return
	}
	if !slices.ContainsFunc(a.runs, (*run).isObserved) {
		a.acknowledge()
	} else if queue := &a.stage.observed; queue.add(a) {
		a.stage.relay.Background(queue.drain)
	}
}

// acknowledge waits for the interceptors, so that slow ones slow the stage rather than pile up.
func (a *pendingAck) acknowledge() {
	for _, r := range a.runs {
		r.Commit, r.Publish = a.committed.Sub(a.committing), max(0, a.confirmed.Sub(a.committed))
		r.observer.Complete(r.ctx, r.Completion)
		r.Ack()
	}
}

// An ackQueue keeps interceptors off the broker's goroutine. Confirmations come in bursts,
// and one goroutine does for a whole burst.
type ackQueue struct {
	mu       sync.Mutex
	waiting  []*pendingAck
	draining bool
}

// add reports whether drain has to be started.
func (q *ackQueue) add(a *pendingAck) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first = !q.draining
	q.waiting, q.draining = append(q.waiting, a), true
	return first
}

func (q *ackQueue) drain() {
	for acks := q.take(); acks != nil; acks = q.take() {
		for _, a := range acks {
			a.acknowledge()
		}
	}
}

func (q *ackQueue) take() (acks []*pendingAck) {
	q.mu.Lock()
	defer q.mu.Unlock()
	acks, q.waiting, q.draining = q.waiting, nil, q.waiting != nil
	return acks
}
