package worker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// maxWait is how long a message may wait for a worker before it is given back.
	maxWait = 3 * time.Second
	// bufferBytes and budgetBytes bound what waits in one buffer, and in all that share a
	// Budget. A buffer may always have smallBytes, so that others' large messages do not
	// slow it.
	bufferBytes, budgetBytes, smallBytes = 16 << 20, 48 << 20, 256 << 10
	// batchBytes keeps a transaction of large messages from growing without bound.
	batchBytes = 1 << 20
)

// A Budget bounds the bytes of the messages that wait in all the pools that share it.
// The zero value is ready for use.
type Budget struct{ used atomic.Int64 }

// A buffer holds the messages of one queue until a worker takes them, and sets that
// queue's prefetch: a message for each free worker, and a reserve. A buffer that has too
// much stops fetching, and starts again when it is empty. The pool's lock guards it.
type buffer struct {
	Queue
	consumer driver.Consumer
	load     *load
	budget   *Budget
	window   *window
	// fixed says that the broker wants the prefetch left alone.
	fixed bool
	// offered says that it is filled by Offer. It has no consumer, and never fetches.
	offered bool

	waiting []waiter
	bytes   int
	// messageBytes is the size of its larger recent messages, or 0 before the first.
	messageBytes int
	// emptiedAt is when a pause last gave back what was waiting.
	emptiedAt time.Time
}

// A window is one setting of the prefetch. Under it, fetched messages have arrived, and
// the workers have yet to finish held of them.
type window struct{ prefetch, fetched, held int }

// A waiter is a delivery that no worker has taken yet.
type waiter struct {
	driver.Delivery
	window *window
	bytes  int
}

// keepsOrder reports whether the messages are promised to run in order of arrival. Such
// a buffer keeps one wide window and gives back only in a long pause, because messages
// keep their order only if one window gives them all back.
func (b *buffer) keepsOrder() bool {
	return b.Lock != "" && b.Source.Queue.Kind == driver.Durable && b.load.concurrency == 1
}

// keepsWindow reports whether the buffer has one wide window, whatever its messages.
func (b *buffer) keepsWindow() bool { return b.fixed || b.keepsOrder() }

func (b *buffer) fetching() bool { return b.window.prefetch > 0 }

// byteLimit is how much may wait now.
func (b *buffer) byteLimit() int {
	left := budgetBytes - int(b.budget.used.Load()) + b.bytes
	return max(min(bufferBytes, left), smallBytes)
}

// reserve is how many messages are worth having beyond those being handled.
func (b *buffer) reserve() int {
	least := 0
	if b.Urgent { // or a worker that finishes would find only the other kinds
		least = b.load.concurrency
	}
	if b.messageBytes == 0 {
		return max(least, firstReserve)
	}
	return min(max(least, b.load.reserve()), b.byteLimit()/2/b.messageBytes)
}

// wanted is the prefetch for a new window, toward which running messages do not count.
func (b *buffer) wanted() int {
	if n := b.load.freeWorkers() + b.reserve(); n < b.load.maxPrefetch()-b.load.concurrency && !b.keepsWindow() {
		return n
	}
	return b.load.maxPrefetch()
}

func (b *buffer) setPrefetch(n int) {
	b.window = &window{prefetch: n}
	b.consumer.SetPrefetch(n)
}

func (b *buffer) stopFetching() {
	if b.fetching() {
		b.setPrefetch(0)
	}
}

// widen raises the prefetch if the window is used up and far more would do. A change
// costs a round trip, so small ones are not made.
func (b *buffer) widen() bool {
	w, most := b.window, b.load.maxPrefetch()
	if !b.fetching() || w.fetched < w.prefetch || w.prefetch >= most {
		return false
	}
	n := b.wanted()
	if 2*n <= 3*w.prefetch && n < most {
		return false
	}
	b.setPrefetch(n)
	return true
}

// refill sees to it that an empty buffer can bring enough messages.
func (b *buffer) refill() {
	w, free := b.window, b.load.freeWorkers()
	switch {
	case len(b.waiting) > 0 || b.offered || b.widen():
	case b.keepsOrder() && free == 0: // the worker may yet give back what it has
	case !b.fetching() || w.prefetch < b.load.concurrency && w.prefetch-w.held < free:
		if n := b.wanted(); n > 0 && (b.fetching() || b.Urgent || free > 0 || n >= b.load.concurrency) {
			b.setPrefetch(n)
		}
	}
}

// trim stops a buffer that fetches too much, and gives back what has waited too long.
// The buffer must not be empty.
func (b *buffer) trim() {
	if b.offered {
		if time.Since(b.waiting[0].Arrived) > maxOfferWait {
			b.giveBack(0)
		}
		return
	}
	workers := b.load.concurrency
	overdue := time.Since(b.waiting[0].Arrived) > maxWait && (!b.Urgent || len(b.waiting) > 2*workers)
	if overdue || b.window.prefetch > 2*(workers+b.reserve()) {
		b.stopFetching()
	}
	switch {
	case !overdue:
	case b.Urgent: // enough stay to go first when workers come free
		b.giveBack(workers)
	default:
		b.giveBack(0)
	}
}

// fits reports whether there is room for so many bytes, or else a worker that is free for them.
func (b *buffer) fits(bytes int) bool {
	return b.bytes+bytes <= b.byteLimit() || len(b.waiting) < b.load.freeWorkers()
}

// add has a delivery wait, or gives it back and reports false. If it does not fit, it
// waits only when a worker is free for it, or with mustFit.
func (b *buffer) add(d driver.Delivery, paused, mustFit bool) bool {
	w := waiter{d, b.window, 1 + d.Size()}
	b.window.fetched++
	b.window.held++
	b.messageBytes = max(w.bytes, b.messageBytes-b.messageBytes/8)
	full := !b.fits(w.bytes) && !b.keepsWindow() && !mustFit
	if full {
		b.stopFetching()
	}
	overtakes := b.keepsOrder() && d.Arrived.Before(b.emptiedAt)
	if paused && !b.fetching() || overtakes || full {
		d.GiveBack()
		return false
	}
	b.waiting = append(b.waiting, w)
	b.addBytes(w.bytes)
	return true
}

// take removes the first delivery and those that fit in a batch with it. It also returns
// how many of them came under the present window.
func (b *buffer) take(most int) (batch []driver.Delivery, current int) {
	for size := 0; len(b.waiting) > 0 && len(batch) < most && size < batchBytes; {
		w := b.waiting[0]
		b.waiting[0], b.waiting = waiter{}, b.waiting[1:]
		b.addBytes(-w.bytes)
		batch, size = append(batch, w.Delivery), size+len(w.Body)
		if w.window == b.window {
			current++
		}
	}
	return batch, current
}

// giveBack leaves only the first few. The buffer must have stopped fetching.
func (b *buffer) giveBack(keep int) {
	for _, w := range b.waiting[keep:] {
		b.addBytes(-w.bytes)
		w.GiveBack()
	}
	b.waiting = slices.Delete(b.waiting, keep, len(b.waiting))
}

func (b *buffer) addBytes(n int) {
	b.bytes += n
	b.budget.used.Add(int64(n))
}
