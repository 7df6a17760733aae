package worker

import (
	"math"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A pool fetches a message for each free worker, and a reserve that keeps them busy
// while acknowledgements travel. The reserve is bounded in time, because the broker
// takes back what is held for too long and another replica could do it sooner, and in
// bytes. A feed that has too much is halted, and is refilled when it is empty.
const (
	// reserveTime is how long the reserve should last. Batches need time to gather.
	reserveTime, batchReserveTime = 500 * time.Millisecond, 1500 * time.Millisecond
	// firstReserve is for messages of unknown size and duration.
	firstReserve = 2
	// maxWait is how long a message may wait for a worker before it is given back.
	maxWait        = 3 * time.Second
	reviewInterval = 500 * time.Millisecond

	// feedBytes and budgetBytes bound what waits in one feed, and in all that share a
	// Budget. A feed may always have smallBytes, so that others' large messages do not
	// slow it.
	feedBytes, budgetBytes, smallBytes = 16 << 20, 48 << 20, 256 << 10
)

// widest is the prefetch of a fast stage with small messages. It also covers those that
// await the broker's confirmation of what they sent.
func (p *Pool) widest() int {
	return min(max(16, 4*p.config.Batch)*p.size, math.MaxUint16)
}

func (p *Pool) freeWorkers() int { return max(p.size-p.busy, 0) }

// byteLimit is how much may wait in a feed now.
func (p *Pool) byteLimit(f *feed) int {
	left := budgetBytes - int(p.config.Budget.used.Load()) + f.bytes
	return max(min(feedBytes, left), smallBytes)
}

// reserve is how many of a feed's messages are worth having beyond those being handled.
func (p *Pool) reserve(f *feed) int {
	if f.messageBytes == 0 {
		if f.Urgent {
			return max(p.size, firstReserve)
		}
		return firstReserve
	}
	lasts := reserveTime
	n := firstReserve
	if p.config.Batch > 1 {
		lasts, n = batchReserveTime, p.config.Batch*p.size
	}
	if p.perMessage > 0 {
		n = int(min(lasts*time.Duration(p.size)/p.perMessage, math.MaxUint16))
	}
	if f.Urgent { // or a worker that finishes would find only the other kinds
		n = max(n, p.size)
	}
	return min(n, p.byteLimit(f)/2/f.messageBytes)
}

// wanted is the prefetch for a new window, toward which running messages do not count.
func (p *Pool) wanted(f *feed) int {
	if n := p.freeWorkers() + p.reserve(f); n < p.widest()-p.size && !p.keepsWindow(f) {
		return n
	}
	return p.widest()
}

// keepsOrder reports whether a feed's messages are promised to run in order of arrival.
// Such a feed keeps one wide window and gives back only in a long pause, because a
// quorum queue keeps returned messages in order only if one window returns them all.
func (p *Pool) keepsOrder(f *feed) bool {
	return f.Lock != "" && f.Source.Queue.Kind == driver.Durable && p.size == 1
}

// keepsWindow reports whether a feed has one wide window, whatever its messages. In a
// cluster it must: a new window cancels the broker's consumer, and a quorum queue does not
// take back a cancelled consumer's messages when the member that served it dies.
func (p *Pool) keepsWindow(f *feed) bool {
	return p.keepsOrder(f) || p.clustered && f.Source.Queue.Kind == driver.Durable
}

// measure keeps a moving average, from which a long outage soon fades.
func (p *Pool) measure(perMessage time.Duration) {
	perMessage = min(max(perMessage, 1), time.Duration(p.size)*maxWait)
	if p.perMessage == 0 {
		p.perMessage = perMessage
	}
	p.perMessage += (perMessage - p.perMessage) / 4
}

// accept has a delivery wait for a worker, or gives it back if there is no room.
func (p *Pool) accept(d driver.Delivery) {
	f := p.feeds[slices.IndexFunc(p.feeds, func(f *feed) bool { return f.Source.Queue == d.To })]
	w := f.arrive(d)
	full := f.bytes+w.bytes > p.byteLimit(f) && len(f.waiting) >= p.freeWorkers() && !p.keepsWindow(f) && !p.needsTurn(f)
	if full {
		f.halt()
	}
	overtakes := p.keepsOrder(f) && d.Arrived.Before(f.emptiedAt)
	if p.paused && f.prefetch == 0 || overtakes || full {
		d.GiveBack()
		return
	}
	p.push(f, w)
	p.wake.Signal()
	p.scheduleReview()
	if f.held >= f.prefetch && !p.paused && !p.stopped() {
		p.widen(f)
	}
}

// needsTurn reports whether only other feeds have messages waiting. No worker stays
// free then, so a message of any size must wait too, or it would never run.
func (p *Pool) needsTurn(f *feed) bool { return len(f.waiting) == 0 && p.Waiting() > 0 }

// widen raises the prefetch of a feed that has used up its window and could do with
// far more. A change costs a round trip, so small ones are not made.
func (p *Pool) widen(f *feed) bool {
	if f.prefetch == 0 || f.fetched < f.prefetch || f.prefetch >= p.widest() {
		return false
	}
	n := p.wanted(f)
	if 2*n <= 3*f.prefetch && n < p.widest() {
		return false
	}
	f.setPrefetch(n)
	return true
}

// refill sees to it that each empty feed can bring enough messages.
func (p *Pool) refill() {
	urgentWaiting := slices.ContainsFunc(p.feeds, func(f *feed) bool { return f.Urgent && len(f.waiting) > 0 })
	for _, f := range p.feeds {
		if len(f.waiting) > 0 || urgentWaiting && !f.Urgent || p.widen(f) {
			continue
		}
		if p.keepsOrder(f) && p.freeWorkers() == 0 { // the worker may yet give back what it has
			continue
		}
		if f.prefetch == 0 || f.prefetch < p.size && f.prefetch-f.held < p.freeWorkers() {
			if n := p.wanted(f); n > 0 && (f.prefetch > 0 || f.Urgent || p.freeWorkers() > 0 || n >= p.size) {
				f.setPrefetch(n)
			}
		}
	}
}

func (p *Pool) scheduleReview() {
	if !p.reviewing {
		p.reviewing = true
		time.AfterFunc(reviewInterval, p.review)
	}
}

// review halts the feeds that fetch too much, and gives back what has waited too long.
func (p *Pool) review() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reviewing = false; p.stopped() {
		return
	}
	if p.paused {
		p.letGo()
		return
	}
	for _, f := range p.feeds {
		if len(f.waiting) == 0 || p.keepsWindow(f) {
			continue
		}
		p.scheduleReview()
		overdue := time.Since(f.waiting[0].Arrived) > maxWait && (!f.Urgent || len(f.waiting) > 2*p.size)
		if overdue || f.prefetch > 2*(p.size+p.reserve(f)) {
			f.halt()
		}
		switch {
		case !overdue:
		case f.Urgent: // enough stay to go first when workers come free
			p.giveBack(f, p.size)
		default:
			p.giveBack(f, 0)
		}
	}
}
