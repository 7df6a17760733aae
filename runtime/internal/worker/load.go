package worker

import (
	"math"
	"time"
)

const (
	// reserveTime is how long the reserve should last. Batches need time to gather.
	reserveTime, batchReserveTime = 500 * time.Millisecond, 1500 * time.Millisecond
	// firstReserve is for messages of unknown size and duration.
	firstReserve = 2
)

// A load is how busy and how fast a pool's workers are. The pool's lock guards it.
type load struct {
	concurrency, busy, batch int
	// perMessage is how long a message has lately taken, or 0 before the first.
	perMessage time.Duration
}

func (l *load) freeWorkers() int { return max(l.concurrency-l.busy, 0) }

// maxPrefetch is the prefetch of a fast stage with small messages. It also covers those
// that await the broker's confirmation of what they sent.
func (l *load) maxPrefetch() int { return min(max(16, 4*l.batch)*l.concurrency, math.MaxUint16) }

// reserve is how many messages keep the workers busy while acknowledgements travel.
// More would only wait, when another replica could do them sooner.
func (l *load) reserve() int {
	switch {
	case l.batch <= 1:
		return l.lasting(reserveTime)
	case l.perMessage == 0:
		return l.batch * l.concurrency
	}
	return l.lasting(batchReserveTime)
}

// lasting is how many messages the workers get through in d.
func (l *load) lasting(d time.Duration) int {
	if l.perMessage == 0 {
		return firstReserve
	}
	return int(min(d*time.Duration(l.concurrency)/l.perMessage, math.MaxUint16))
}

// measure keeps a moving average, from which a long outage soon fades.
func (l *load) measure(perMessage time.Duration) {
	perMessage = min(max(perMessage, 1), time.Duration(l.concurrency)*maxWait)
	if l.perMessage == 0 {
		l.perMessage = perMessage
	}
	l.perMessage += (perMessage - l.perMessage) / 4
}
