package mats

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A hostedStage is a stage as this node runs it: its queues and its workers.
type hostedStage struct {
	node    *Node
	id      string
	handler *handler
	// handlers are those of the whole endpoint, by stage name.
	handlers map[string]*handler
	hosting

	// One lane for each kind of flow, so that none waits behind another's backlog.
	ordinary, interactive, transient lane
	// noBatchesUntil is in Unix nanoseconds.
	noBatchesUntil atomic.Int64
}

type lane struct {
	deliveries chan driver.Delivery
	consumer   driver.Consumer
}

// prefetch covers the messages being handled, those that await the broker's
// confirmation of what they sent, and enough in hand to keep the workers busy.
func (h hosting) prefetch() int { return min(max(16, 4*h.batch)*h.concurrency, math.MaxUint16) }

// consume has each of the stage's queues opened, side by side with all others.
func (h *hostedStage) consume(ctx context.Context, spawn func(func() error)) {
	open := func(l *lane, queue driver.Queue) {
		source := driver.Source{Queue: queue, Prefetch: h.prefetch(), Topic: h.handler.topic}
		if h.singleActive {
			source.Lock = h.id
		}
		l.deliveries = make(chan driver.Delivery, source.Prefetch)
		spawn(func() (err error) {
			if l.consumer, err = h.node.conn.Consume(ctx, source, l.deliveries); err != nil {
				l.consumer = nil
				return fmt.Errorf("stage %s: %w", h.id, err)
			}
			return nil
		})
	}
	open(&h.ordinary, driver.Queue{Name: h.id})
	if h.handler.topic == "" && h.handler.schedule == nil {
		open(&h.interactive, driver.Queue{Name: flow.InteractiveQueue(h.id)})
		open(&h.transient, driver.Queue{Name: flow.TransientQueue(h.id), Kind: driver.Transient})
	}
}

func (h *hostedStage) cancel() {
	for _, l := range []lane{h.ordinary, h.interactive, h.transient} {
		if l.consumer != nil {
			l.consumer.Cancel()
		}
	}
	if h.handler.schedule != nil {
		h.handler.schedule.stop()
	}
}

func (h *hostedStage) waiting() int {
	return len(h.ordinary.deliveries) + len(h.interactive.deliveries) + len(h.transient.deliveries)
}

// A job is a delivery on its way through a stage.
type job struct {
	driver.Delivery
	// in is nil if the delivery holds no envelope for this stage.
	in *flow.Envelope
	// attempts counts those that failed before this delivery.
	attempts int
	// maybeDone says that an earlier run may have committed.
	maybeDone bool
	// setbacks counts the runs in a row that ended in a conflict or an outage.
	setbacks int
	// afterCommit is what the latest run asked for.
	afterCommit []func(context.Context) error
	finish      func()
	// endsWait says that the job is the answer or the timer that continues a parked flow.
	endsWait bool
}

func (h *hostedStage) work() {
	stopping := h.node.intake.Done()
	for !isClosed(stopping) {
		var first driver.Delivery
		rest := h.interactive.deliveries
		select {
		case first = <-rest:
		default:
			select {
			case first = <-rest:
			case first = <-h.ordinary.deliveries:
				rest = h.ordinary.deliveries
			case first = <-h.transient.deliveries:
				rest = h.transient.deliveries
			case <-stopping:
				return
			}
		}
		h.processAll(h.admitBatch(first, rest))
	}
}

// admit returns the job for a delivery, or nil if it has been seen to otherwise.
func (h *hostedStage) admit(delivery driver.Delivery) *job {
	j := &job{Delivery: delivery, attempts: flow.Attempts(delivery.Headers)}
	j.maybeDone = j.Returns > 0 || j.Headers[flow.HeaderAttempts] != "" ||
		h.handler.schedule != nil // every replica sends each tick
	in, err := flow.Decode(delivery.Body)
	switch {
	case err != nil:
	case in.Report:
		err = errors.New("this is the report of a failure, which has no flow left to continue")
	case in.Event && in.To == h.handler.topic:
		in.To = h.id
	case in.Event || in.To != h.id:
		err = fmt.Errorf("the envelope is addressed to %q", in.To)
	}
	if err != nil {
		h.deadLetter(j, &fault{flow.ReasonUndecodable, err})
		return nil
	}
	j.in = in
	switch {
	case in.Expired(h.node.now()), j.Returns > 0 && j.To.Kind == driver.Transient:
		// A run that left no record may have moved the flow on, and another could fork it.
		h.node.logger.Debug("non-persistent flow dropped: expired or delivered again", logAttrs(in)...)
		j.Ack()
	case j.Returns >= suspectReturns:
		h.node.workers.Go(func() { h.processSuspect(j) })
	default:
		return j
	}
	return nil
}

func (h *hostedStage) inboxKey(j *job) driver.InboxKey {
	return driver.InboxKey{Stage: h.node.prefix + h.id, MessageID: j.in.ID}
}
