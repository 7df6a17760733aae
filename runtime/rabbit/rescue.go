package rabbit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// When a member of a cluster dies, a quorum queue takes back the messages of the
// consumers that were connected to it, but not those of consumers that had been
// cancelled. They stay hidden until the member returns. Every change of prefetch
// cancels a consumer, so the node sends copies of them, and inboxes drop whichever
// comes second.

// needsRescue reports whether the consumer's messages can be hidden in that way.
func (k *consumer) needsRescue() bool {
	return k.conn.clustered && k.source.Queue.Kind == driver.Durable
}

// remember keeps a message until it is acknowledged or requeued.
func (w *window) remember(tag uint64, m driver.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsettled == nil {
		w.unsettled = map[uint64]driver.Message{}
	}
	w.unsettled[tag] = m
}

// ofCancelledConsumers returns the remembered messages whose consumer has ended.
func (w *window) ofCancelledConsumers() (messages []driver.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, tag := range slices.Sorted(maps.Keys(w.unsettled)) {
		if tag <= w.retired {
			messages = append(messages, w.unsettled[tag])
		}
	}
	return messages
}

// rescue follows the end of a subscription. If the broker itself ended it, then the
// member is alive, and gives the messages back.
func (k *consumer) rescue(sub *subscription, cause error) {
	if !k.needsRescue() || cause == nil || errors.Is(cause, errCancelled) || refused(cause) {
		return
	}
	messages := sub.ofCancelledConsumers()
	k.conn.life.run(func(ctx context.Context) {
		for _, m := range messages {
			// If the node stops first, the original still comes when the member returns.
			_ = outage.Retry(ctx, func() error { return relay.Publish(ctx, k.conn, m) })
		}
	})
}
