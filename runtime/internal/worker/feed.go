package worker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A Budget bounds the bytes of the messages that wait in all the pools that share it.
// The zero value is ready for use.
type Budget struct{ used atomic.Int64 }

// A feed is a queue as one pool consumes it. The pool's lock guards it.
type feed struct {
	Queue
	consumer driver.Consumer

	// window counts the changes of prefetch. Since the latest, fetched messages have
	// arrived, and the workers have yet to finish held of them.
	window, prefetch, fetched, held int
	// messageBytes is the size of its larger recent messages, or 0 before the first.
	messageBytes int

	// emptiedAt is when a pause last gave back what was waiting.
	emptiedAt time.Time

	waiting []waiter
	bytes   int
}

// A waiter is a delivery that no worker has taken yet.
type waiter struct {
	driver.Delivery
	window, bytes int
}

func (f *feed) setPrefetch(n int) {
	f.window, f.prefetch, f.fetched, f.held = f.window+1, n, 0, 0
	f.consumer.SetPrefetch(n)
}

// halt stops fetching until the pool's next refill.
func (f *feed) halt() {
	if f.prefetch > 0 {
		f.setPrefetch(0)
	}
}

// arrive counts a delivery.
func (f *feed) arrive(d driver.Delivery) waiter {
	w := waiter{d, f.window, 1 + d.Size()}
	f.fetched++
	f.held++
	f.messageBytes = max(w.bytes, f.messageBytes-f.messageBytes/8)
	return w
}

func (p *Pool) push(f *feed, w waiter) {
	f.waiting = append(f.waiting, w)
	p.count(f, 1, w.bytes)
}

func (p *Pool) pop(f *feed) waiter {
	w := f.waiting[0]
	f.waiting[0] = waiter{}
	f.waiting = f.waiting[1:]
	p.count(f, -1, -w.bytes)
	return w
}

// giveBack leaves only the first few in a feed, which must be halted or cancelled.
func (p *Pool) giveBack(f *feed, keep int) {
	for _, w := range f.waiting[keep:] {
		p.count(f, -1, -w.bytes)
		w.GiveBack()
	}
	f.waiting = slices.Delete(f.waiting, keep, len(f.waiting))
}

func (p *Pool) count(f *feed, messages, bytes int) {
	f.bytes += bytes
	p.config.Budget.used.Add(int64(bytes))
	p.waiting.Add(int32(messages))
}
