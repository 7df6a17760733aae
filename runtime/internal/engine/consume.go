package engine

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// A hostedStage is a stage as one node runs it.
type hostedStage struct {
	id      string
	handler *Handler
	// keyRule is set for the first stage of a keyed endpoint.
	keyRule *keys.Rule
	*endpoint
	node *Node
	// connection is set before the first delivery.
	*connection

	pool     *worker.Pool
	pacer    *pacer
	stats    *runstats.Recorder
	observed ackQueue
}

func newHostedStage(n *Node, id string, e *endpoint, handler *Handler) *hostedStage {
	h := &hostedStage{id: id, handler: handler, endpoint: e, node: n, stats: runstats.New(time.Now())}
	if handler.Name == "" {
		h.keyRule = e.Key
	}
	h.pacer = newPacer(h)
	handle := func(ctx context.Context, deliveries []driver.Delivery) { h.receive(ctx, deliveries[0]) }
	var mayBatch func() bool
	if e.Batch > 1 {
		handle = (&batcher{stage: h, contention: &n.hosted.contention}).receive
		mayBatch = func() bool { return n.hosted.contention.MayBatch(id) }
	}
	h.pool = worker.New(worker.Config{
		Stage: id, Queues: h.queues(), Concurrency: e.Concurrency, Batch: e.Batch, MayBatch: mayBatch, Budget: &n.hosted.budget,
		Handle: func(ctx context.Context, deliveries []driver.Delivery) {
			defer h.stats.End(h.stats.Begin(time.Now()))
			for i := range deliveries {
				h.relay.AwaitDeletion(deliveries[i].ID)
			}
			handle(ctx, deliveries)
		},
	})
	return h
}

// queues returns one for each kind of flow that can reach the stage.
func (h *hostedStage) queues() (queues []worker.Queue) {
	add := func(name string, kind driver.QueueKind, urgent bool) {
		source := driver.Source{Queue: driver.Queue{Name: name, Kind: kind}, Topic: h.handler.Topic, ResetReturns: !h.node.db.CountsRuns()}
		source.Plain = name == h.id && h.plainAddress() != ""
		if h.SingleActive {
			source.Lock = h.id
		}
		// A message that is handed over comes again after a crash, so the stage needs an inbox.
		takesOffers := kind == driver.Durable && !h.SingleActive && !h.AtLeastOnce && !h.node.config.Deterministic
		queues = append(queues, worker.Queue{Source: source, Urgent: urgent, TakesOffers: takesOffers})
	}
	add(h.id, driver.Durable, false)
	if h.handler.Topic == "" && h.handler.schedule == nil {
		add(flow.InteractiveQueue(h.id), driver.Durable, true)
		add(flow.ExpressQueue(h.id), driver.Transient, true)
		add(flow.TransientQueue(h.id), driver.Transient, false)
	}
	return queues
}

// A message is a delivery at its stage. It lasts over the runs that an outage repeats.
type message struct {
	driver.Delivery
	// in is nil until the delivery has been decoded, and if it holds no envelope for this stage.
	in *flow.Envelope
	// refusal is why decoding has found that the message is not to run.
	refusal error
	// attempts counts those that failed before this delivery.
	attempts int
	// maybeDone says that an earlier run may have committed.
	maybeDone bool
	// commitInDoubt says that this was a run of this very delivery.
	commitInDoubt bool
	// transientFailures counts the runs in a row that met a conflict or lost their connection.
	transientFailures int
	permit            permitState
}

func newMessage(d driver.Delivery) *message {
	m := &message{Delivery: d, attempts: flow.Attempts(d.Headers)}
	m.maybeDone = d.Returns > 0 || m.retried()
	return m
}

// failed notes that a run has ended with err.
func (m *message) failed(err error) {
	m.maybeDone, m.commitInDoubt = true, m.commitInDoubt || fault.MayHaveCommitted(err)
}

// retried reports whether the message has waited for another attempt, or been reissued.
func (m *message) retried() bool { return m.Headers[flow.HeaderAttempts] != "" }

// receive is what a worker does with one message. ctx ends when the worker is told to stop.
func (h *hostedStage) receive(ctx context.Context, d driver.Delivery) {
	if d.Returns > 0 && d.To.Kind != driver.Transient { // A non-persistent message never runs twice.
		h.receiveAgain(ctx, d)
	} else {
		h.runUntilDone(newMessage(d))
	}
}

func (h *hostedStage) runUntilDone(m *message) {
	defer h.pacer.release(m)
	if h.node.life.Until(lifecycle.Draining).Err() != nil {
		m.GiveBack()
		return
	}
	h.untilDone(m, func() error { return h.runOnce(m, h.shareNode) })
}

// untilDone repeats try for as long as it meets an outage. If the node stops first, the
// delivery stays unacknowledged and comes again.
func (h *hostedStage) untilDone(m *message, try func() error) {
	running := h.node.life.Until(lifecycle.Draining)
	if try() == nil || running.Err() != nil {
		return
	}
	if outage.Retry(running, try) == nil && !m.Lost() {
		_ = h.node.dbTracker.ReportWrite(nil)
	}
}

// shareNode calls work unless a message that may kill the process has the node to itself.
func (h *hostedStage) shareNode(work func() error) (err error) {
	h.isolation.Share(func() { err = work() })
	return err
}

// runOnce takes a message through the loop, inside isolate, and acts on the result. An
// error means that the message is not at fault, and must be run again.
func (h *hostedStage) runOnce(m *message, isolate func(work func() error) error) error {
	if m.Lost() { // The broker has taken it back, and will deliver it again.
		return nil
	}
	if !h.pacer.awaitPermit(m) {
		return nil
	}
	defer h.pacer.release(m)
	r := h.newRun(m)
	var ack *pendingAck
	err := isolate(func() (err error) {
		ack, err = h.process(r)
		if failure, failed := errors.AsType[*fault.Failure](err); failed {
			// The stage's SQL has been rolled back, but its answer is committed like any other.
			r = r.answering(failure)
			ack, err = h.process(r)
		}
		return err
	})
	if ack != nil && ack.yielded { // Not inside isolate, where it could wait for those who wait for it.
		h.pool.Rejoin(err != nil)
	}
	if err != nil {
		return h.handleError(r, err)
	}
	ack.complete()
	return nil
}
