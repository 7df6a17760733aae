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

	// recent is how far back the main sweeper looks while destinations are set aside.
	recent = 2 * sweepInterval
	// sweepPatience is how long other rows wait for a batch to be confirmed.
	sweepPatience = 250 * time.Millisecond

	firstLease   = 2 * time.Second
	longestLease = 5 * time.Second
)

// Nudge tells the sweeper that rows are about to be committed by someone who
// will not dispatch them.
func (r *Relay) Nudge() { signal(r.nudges) }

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
	for {
		now = r.Clock.Now()
		rows, claimed := r.claimNext(now)
		if !claimed {
			return
		}
		if len(rows) == 0 {
			break
		}
		r.publishBatch(rows)
	}
	var due time.Time
	found := r.useStore(r.running, func(ctx context.Context) (err error) {
		due, err = r.Store.NextDue(ctx, r.Fabric)
		return err
	})
	if found && !due.IsZero() {
		if !due.After(now) { // it is set aside, or another replica is claiming it
			due = now.Add(lockedPause)
		}
		r.WakeAt(due)
	}
}

// claimNext claims a batch of due rows. While any are set aside it takes only recent
// ones, so that a timer never waits for a search among a great many.
func (r *Relay) claimNext(now time.Time) (rows []driver.OutboxRow, claimed bool) {
	if aside := r.destinations.asideGroups(); len(aside) > 0 {
		return r.claim(driver.Selection{Except: aside, From: now.Add(-recent)}, now)
	}
	claimed = r.useStore(r.running, func(ctx context.Context) (err error) {
		rows, err = r.Store.Claim(ctx, r.Fabric, driver.Selection{}, now, lease)
		return err
	})
	return rows, claimed
}

// sweepOlderForever publishes the rows that claimNext leaves for not being recent.
func (r *Relay) sweepOlderForever() {
	for rest := sweepInterval; r.pause(rest); {
		rest = sweepInterval
		for from := (time.Time{}); ; {
			aside, began := r.destinations.asideGroups(), time.Now()
			if len(aside) == 0 {
				break
			}
			rows, _ := r.claim(driver.Selection{Except: aside, From: from}, r.Clock.Now())
			if rest = max(rest, restAfter(began)); len(rows) == 0 {
				break
			}
			r.publishBatch(rows)
			from = rows[0].Due
		}
	}
}

// publishBatch returns when each row has a result, or its destination is set aside.
func (r *Relay) publishBatch(rows []driver.OutboxRow) {
	settled := make(chan struct{})
	r.publishSwept(rows, func() { close(settled) })
	select {
	case <-settled:
	case <-time.After(sweepPatience):
		r.destinations.setAsideSlow()
	case <-r.running.Done():
	}
}

// claim returns no rows on a node without a database.
func (r *Relay) claim(selected driver.Selection, now time.Time) (rows []driver.OutboxRow, claimed bool) {
	claimed = r.Store == nil || r.useStore(r.running, func(ctx context.Context) (err error) {
		rows, err = r.Store.Claim(ctx, r.Fabric, selected, now, lease)
		return err
	})
	return rows, claimed
}

// publishSwept publishes claimed rows, and calls settled when each has a result.
func (r *Relay) publishSwept(rows []driver.OutboxRow, settled func()) {
	settle := countDown(len(rows), settled)
	for _, row := range rows {
		r.publishRow(r.destinations.begin(&row.Message, true), row, settle)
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
