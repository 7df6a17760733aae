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

	lockedPause = 50 * time.Millisecond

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
		case <-r.alarm.rung:
			r.sweepAll()
		case <-next.C:
			r.sweepAll()
			interval = min(2*interval, sweepInterval)
			next.Reset(interval)
		}
	}
}

// sweepAll publishes what is due, and sets the alarm for the next row.
func (r *Relay) sweepAll() {
	var now time.Time
	for swept := true; swept; {
		now = r.Clock.Now()
		var working bool
		if swept, working = r.sweep(now); !working {
			return
		}
	}
	var due time.Time
	found := r.useStore(r.running, func(ctx context.Context) (err error) {
		due, err = r.Store.NextDue(ctx, r.Fabric)
		return err
	})
	if found && !due.IsZero() {
		if !due.After(now) { // another replica is claiming it
			due = now.Add(lockedPause)
		}
		r.WakeAt(due)
	}
}

// sweep publishes one batch of due rows. It reports whether there were any, and
// whether the database and the broker did their part.
func (r *Relay) sweep(now time.Time) (swept, working bool) {
	var rows []driver.OutboxRow
	claimed := r.useStore(r.running, func(ctx context.Context) (err error) {
		rows, err = r.Store.Claim(ctx, r.Fabric, now, lease)
		return err
	})
	if !claimed || len(rows) == 0 {
		return false, claimed
	}
	settled := make(chan int, 1)
	r.Dispatch(rows, func(confirmed int) { settled <- confirmed })
	select {
	case confirmed := <-settled:
		return true, confirmed > 0
	case <-time.After(firstLease): // one hung queue must not hold up the rows behind it
		return true, true
	case <-r.running.Done():
		return true, false
	}
}

func lease(claims int) time.Duration {
	return min(firstLease<<min(claims, 8), longestLease)
}

// Overdue counts the outbox rows that are late, and says by how much the latest is
// at least. A claim postpones a row, so its leases are added back.
func (r *Relay) Overdue(ctx context.Context) (rows int, oldest time.Duration, err error) {
	now := r.Clock.Now()
	overdue, err := r.Store.Overdue(ctx, r.Fabric, now, now.Add(longestLease))
	if overdue.Rows == 0 {
		return 0, 0, err
	}
	for claims := range overdue.MostClaims - 1 {
		oldest += lease(claims)
	}
	return overdue.Rows, max(oldest, now.Sub(overdue.EarliestDue)), nil
}
