package mats

import (
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// newPool returns the workers of the stage, with a queue for each kind of flow.
func (h *hostedStage) newPool() *worker.Pool {
	var queues []worker.Queue
	add := func(name string, kind driver.QueueKind, urgent bool) {
		source := driver.Source{Queue: driver.Queue{Name: name, Kind: kind}, Topic: h.handler.topic}
		source.ResetReturns = h.node.store == nil // it has no other sign of a crash
		if h.singleActive {
			source.Lock = h.id
		}
		queues = append(queues, worker.Queue{Source: source, Urgent: urgent})
	}
	add(h.id, driver.Durable, false)
	if h.handler.topic == "" && h.handler.schedule == nil {
		add(flow.InteractiveQueue(h.id), driver.Durable, true)
		add(flow.ExpressQueue(h.id), driver.Transient, true)
		add(flow.TransientQueue(h.id), driver.Transient, false)
	}
	return worker.New(worker.Config{
		Stage: h.id, Queues: queues, Concurrency: h.concurrency, Batch: h.batch,
		Budget: &h.node.waitingBytes, Handle: h.handleTimed,
	})
}

// cancel stops the stage from fetching messages and setting ticks.
func (h *hostedStage) cancel() {
	h.pool.Close()
	if h.handler.schedule != nil {
		h.handler.schedule.stop()
	}
}
