package engine

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
	"github.com/matsgen/matsgen/runtime/printable"
)

// A run is one pass of a message through the loop. The next pass gets a new one.
type run struct {
	*message
	Completion
	ctx context.Context
	// observer and tx are nil until the run has begun, which it does not for a message that is skipped.
	observer Observer
	tx       *txn.Tx
	// failure, if set, takes the place of the stage's function.
	failure *fault.Failure
	// lockWait limits the waits of a batch for locks.
	lockWait time.Duration
	// wonWait says that the message is the answer or the timer that continues a parked flow.
	wonWait     bool
	afterCommit []func(context.Context) error
}

func (h *hostedStage) newRun(m *message) *run {
	return &run{message: m, ctx: h.node.life.Until(lifecycle.Disconnecting), Completion: Completion{Verdict: Succeeded}}
}

// answering returns the pass that commits the failure which this one ended with. To
// interceptors, the two are one run.
func (r *run) answering(failure *fault.Failure) *run {
	return &run{message: r.message, Completion: r.Completion, ctx: r.ctx, observer: r.observer, failure: failure}
}

// beginRun ties a run to its transaction, and tells the interceptors of it, who may refuse.
func (h *hostedStage) beginRun(r *run, tx *txn.Tx) (err error) {
	if r.tx = tx; r.observer == nil {
		r.observer = h.observe(r.message)
		r.ctx, err = r.observer.Begin(r.ctx)
	}
	if r.in.Abort != nil { // A refusal would keep its key from being freed.
		return nil
	}
	return err
}

func (h *hostedStage) observe(m *message) Observer {
	return h.node.intercepted().ObserveRun(Reception{
		Stage: h.id, Topic: h.handler.Topic, In: m.in, Size: len(m.Body), Attempt: m.attempts + 1, Arrived: m.Arrived, Retried: m.retried(),
	})
}

func (r *run) isObserved() bool { return r.observer != Observer(noInterceptors{}) }

func (r *run) forWait(inBatch bool) waits.Message {
	m := waits.Message{Envelope: r.in, InBatch: inBatch}
	if !r.isObserved() { // An interceptor may set properties.
		m.Body = r.Body
	}
	return m
}

// endUncommitted ends a run that has not committed, unless it has been ended or never began.
func (h *hostedStage) endUncommitted(r *run, verdict Verdict, err error) {
	observer := r.observer
	if observer == nil {
		return
	}
	r.observer, r.Verdict, r.Err, r.Sent = nil, verdict, err, nil
	if verdict != Aborted {
		h.count(time.Now(), 0, r)
	}
	observer.Complete(r.ctx, r.Completion)
}

// count adds runs that have ended to the figures for operators. took is zero unless they committed.
func (h *hostedStage) count(now time.Time, took time.Duration, runs ...*run) {
	var all runstats.Counts
	for _, r := range runs {
		r.Verdict.addTo(&all)
		if h.node.traffic.Watched() {
			h.countTraffic(r)
		}
	}
	h.stats.Count(now, all, took)
}

func (h *hostedStage) countTraffic(r *run) {
	var c runstats.Counts
	r.Verdict.addTo(&c)
	edge := control.Edge{Succeeded: int64(c.Succeeded), Failed: int64(c.Failed), Retried: int64(c.Retried), DeadLettered: int64(c.DeadLettered)}
	received := edge
	if received.To = h.id; r.in != nil {
		received.From, received.Topic = printable.Cut(r.in.From, 2*flow.MaxEndpointID), h.handler.Topic
	}
	for _, m := range r.Sent {
		if out := m.Outgoing; out.Envelope.Report {
			received.Reports++
		} else if out.Kind == flow.ToPrivate { // No stage will receive it, and so count it.
			edge.Hop = control.Hop{From: h.id, To: flow.QueueOwner(out.Queue), Caller: true}
			h.node.traffic.Count(edge)
		}
	}
	h.node.traffic.Count(received)
}
