package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A message for a stage of the same node need not pass through the broker. Its row then keeps
// it safe until that stage acknowledges it. After a crash the sweeper publishes the row, and
// never hands it over: only the broker's redelivery shows up a message that kills the process.

const (
	renewInterval = time.Second
	// renewWithin is how close to due a row may come before it is postponed.
	renewWithin = Grace - 2*renewInterval
)

// handedOver holds the rows that the node's stages have, or have acknowledged, with the
// time at which each is due.
type handedOver struct {
	mu  sync.Mutex
	due map[uuid.UUID]time.Time
}

// handOver offers a committed row to the node's own stages, and reports whether one took it.
func (o *Outbox) handOver(row driver.OutboxRow) bool {
	offer := o.LocalStage(row.Message.To)
	if offer == nil {
		return false
	}
	o.local.add(row)
	taken := offer(driver.Delivery{
		Message: row.Message,
		Arrived: time.Now(),
		Ack:     func() { o.confirm(row.ID) },
		GiveBack: func() {
			o.local.remove(row.ID)
			o.publishRow(o.destinations.begin(&row.Message, false), row, func() {})
		},
		Lost: func() bool { return false },
	})
	if !taken {
		o.local.remove(row.ID)
	}
	return taken
}

// renewForever keeps the rows of slow runs from the sweepers, which would have them run twice.
func (o *Outbox) renewForever() {
	for outage.Sleep(o.running, renewInterval) {
		now := o.Clock.Now()
		due := now.Add(Grace)
		for ids := range slices.Chunk(o.local.dueBy(now.Add(renewWithin)), deleteBatch) {
			if o.Database.Use(o.running, func(ctx context.Context) error { return o.Store.Postpone(ctx, ids, due) }) == nil {
				o.local.postponed(ids, due)
			}
		}
	}
}

func (h *handedOver) add(row driver.OutboxRow) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.due[row.ID] = row.Due
}

func (h *handedOver) remove(ids ...uuid.UUID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		delete(h.due, id)
	}
}

func (h *handedOver) has(row driver.OutboxRow) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, has := h.due[row.ID]
	return has
}

func (h *handedOver) dueBy(limit time.Time) (ids []uuid.UUID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, due := range h.due {
		if !due.After(limit) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (h *handedOver) postponed(ids []uuid.UUID, due time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		if _, has := h.due[id]; has {
			h.due[id] = due
		}
	}
}
