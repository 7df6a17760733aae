package worker

import (
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// offerTime is how long the offers that wait should keep the workers busy. The rest of a
	// burst is better off with the broker, where other replicas can share it.
	offerTime = 50 * time.Millisecond
	// maxOfferWait is maxWait for an offer.
	maxOfferWait = 250 * time.Millisecond
)

// Offer takes a delivery that comes from no consumer, if its queue takes offers and a worker
// can begin it in a moment. Offers take turns with what is fetched. One that has to wait after
// all is given back, as at a pause or at Close.
func (p *Pool) Offer(d driver.Delivery) (taken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.scheduler.buffers, func(b *buffer) bool { return b.offered && b.Source.Queue == d.To })
	if i < 0 || !p.active() {
		return false
	}
	b := p.scheduler.buffers[i]
	if len(b.waiting) >= p.load.freeWorkers()+min(p.load.lasting(offerTime), p.load.maxPrefetch()) || !b.fits(1+d.Size()) {
		return false
	}
	b.add(d, false, true)
	p.wake.Signal()
	p.scheduleReview()
	return true
}
