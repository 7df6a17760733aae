package mats

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A hostedStage is a stage as this node runs it: its queues and its workers.
type hostedStage struct {
	node    *Node
	id      string
	source  string
	handler *handler
	// handlers are those of the whole endpoint, by stage name.
	handlers map[string]*handler
	hosting

	// One lane for each kind of flow, so that none waits behind another's backlog.
	ordinary, interactive, transient chan driver.Delivery
	feeds                            []feed
	// noBatchesUntil is in Unix nanoseconds.
	noBatchesUntil atomic.Int64
	crew           crew
	reports        reports

	// steering is held while the consumers change.
	steering  sync.Mutex
	consumers []driver.Consumer
	// suppliedFor is the concurrency that their prefetch was set for.
	suppliedFor int
}

// A feed is one of a stage's queues, and the lane that its messages wait in.
type feed struct {
	queue driver.Queue
	lane  chan driver.Delivery
}

// A crew is the workers of a stage.
type crew struct {
	busy atomic.Int32

	mu      sync.Mutex
	size    int
	paused  bool
	workers int
	// shift ends when the workers have to look at these fields again.
	shift phase
}

// prefetch covers the messages being handled, those that await the broker's
// confirmation of what they sent, and enough in hand to keep the workers busy.
func (h hosting) prefetch(concurrency int) int {
	return min(max(16, 4*h.batch)*concurrency, math.MaxUint16)
}

func (h *hostedStage) makeLanes() {
	lane := func() chan driver.Delivery { return make(chan driver.Delivery, h.prefetch(h.concurrency)) }
	h.ordinary = lane()
	h.feeds = []feed{{driver.Queue{Name: h.id}, h.ordinary}}
	if h.handler.topic == "" && h.handler.schedule == nil {
		h.interactive, h.transient = lane(), lane()
		h.feeds = append(h.feeds,
			feed{driver.Queue{Name: flow.InteractiveQueue(h.id)}, h.interactive},
			feed{driver.Queue{Name: flow.ExpressQueue(h.id), Kind: driver.Transient}, h.interactive},
			feed{driver.Queue{Name: flow.TransientQueue(h.id), Kind: driver.Transient}, h.transient})
	}
}

// subscribe opens the stage's queues side by side. If all open, the new consumers
// replace those that the stage had.
func (h *hostedStage) subscribe(ctx context.Context, concurrency int) error {
	opened := make([]driver.Consumer, len(h.feeds))
	group, ctx := errgroup.WithContext(ctx)
	for i, feed := range h.feeds {
		source := driver.Source{Queue: feed.queue, Prefetch: h.prefetch(concurrency), Topic: h.handler.topic}
		if h.singleActive {
			source.Lock = h.id
		}
		group.Go(func() error {
			consumer, err := h.node.conn.Consume(ctx, source, feed.lane)
			if err != nil {
				return fmt.Errorf("stage %s: %w", h.id, err)
			}
			opened[i] = consumer
			return nil
		})
	}
	err := group.Wait()
	if err == nil {
		opened, h.consumers, h.suppliedFor = h.consumers, opened, concurrency
	}
	cancelAll(opened)
	return err
}

func cancelAll(consumers []driver.Consumer) {
	for _, consumer := range consumers {
		if consumer != nil {
			consumer.Cancel()
		}
	}
}

func (h *hostedStage) cancel() {
	h.steering.Lock()
	defer h.steering.Unlock()
	cancelAll(h.consumers)
	if h.handler.schedule != nil {
		h.handler.schedule.stop()
	}
}

func (h *hostedStage) waiting() int {
	return len(h.ordinary) + len(h.interactive) + len(h.transient)
}

// staff sets the number of workers. Those who are too many finish their message.
func (h *hostedStage) staff(size int, paused bool) {
	c := &h.crew
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shift.end != nil {
		c.shift.end()
	}
	c.size, c.paused, c.shift = size, paused, newPhase(h.node.intake)
	for ; c.workers < size && !paused; c.workers++ {
		h.node.workers.Go(func() {
			for over := c.nextShift(); over != nil; over = c.nextShift() {
				h.work(over)
			}
		})
	}
}

// nextShift returns what closes at the end of a worker's shift, or nil if the
// worker is to leave.
func (c *crew) nextShift() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused || c.workers > c.size || c.shift.Err() != nil {
		c.workers--
		return nil
	}
	return c.shift.Done()
}

func (c *crew) settings() (size int, paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size, c.paused
}

func (h *hostedStage) work(over <-chan struct{}) {
	for !isClosed(over) {
		var first driver.Delivery
		rest := h.interactive
		select {
		case first = <-rest:
		default:
			select {
			case first = <-rest:
			case first = <-h.ordinary:
				rest = h.ordinary
			case first = <-h.transient:
				rest = h.transient
			case <-over:
				return
			}
		}
		h.crew.busy.Add(1)
		h.processAll(h.admitBatch(first, rest))
		h.crew.busy.Add(-1)
	}
}
