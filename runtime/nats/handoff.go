package nats

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/serial"
)

// A handoff sends deliveries to a channel in order, without holding up their feed. A message
// that waited in the library would have nobody to renew its lease.
type handoff struct {
	to     chan<- driver.Delivery
	closed <-chan struct{}
	queue  serial.Queue
	// sending is held during each send, so that close can wait for the last.
	sending sync.Mutex
}

// add sets offered before the channel can get the delivery.
func (h *handoff) add(d driver.Delivery, offered *atomic.Bool) {
	h.queue.Add(math.MaxInt, func() {
		if offered.Store(true); !h.send(d) {
			d.GiveBack()
		}
	})
}

func (h *handoff) send(d driver.Delivery) (sent bool) {
	h.sending.Lock()
	defer h.sending.Unlock()
	select {
	case <-h.closed:
		return false
	default:
	}
	select {
	case h.to <- d:
		return true
	case <-h.closed:
		return false
	}
}

// close returns when nothing more is sent. The channel closed must be closed first.
func (h *handoff) close() {
	h.sending.Lock()
	defer h.sending.Unlock()
}
