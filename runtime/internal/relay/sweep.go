package relay

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// Grace is how long a new row is left to the process that committed it.
	Grace = 5 * time.Second

	sweepInterval = time.Second
	// eagerInterval follows a Nudge, and doubles back up to sweepInterval.
	eagerInterval = 2 * time.Millisecond

	firstLease   = 2 * time.Second
	longestLease = 30 * time.Second
)

// Nudge tells the sweeper that rows are about to be committed by someone who
// will not dispatch them.
func (r *Relay) Nudge() {
	select {
	case r.nudges <- struct{}{}:
	default:
	}
}

func (r *Relay) sweepForever() {
	interval := sweepInterval
	next := time.NewTimer(0)
	for {
		select {
		case <-r.running.Done():
			return
		case <-r.nudges:
			if interval > eagerInterval {
				interval = eagerInterval
				next.Reset(interval)
			}
		case <-next.C:
			for r.sweep() {
			}
			interval = min(2*interval, sweepInterval)
			next.Reset(interval)
		}
	}
}

// sweep publishes one batch of due rows, and reports whether to go straight on.
func (r *Relay) sweep() bool {
	var rows []driver.OutboxRow
	claimed := r.useStore(r.running, func(ctx context.Context) (err error) {
		rows, err = r.Store.Claim(ctx, r.Fabric, r.Now(), lease)
		return err
	})
	if !claimed || len(rows) == 0 {
		return false
	}
	settled := make(chan int, 1)
	r.Dispatch(rows, func(confirmed int) { settled <- confirmed })
	select {
	case confirmed := <-settled:
		return confirmed > 0
	case <-time.After(firstLease): // one hung queue must not hold up the rows behind it
		return true
	case <-r.running.Done():
		return false
	}
}

func lease(claims int) time.Duration {
	return min(firstLease<<min(claims, 8), longestLease)
}
