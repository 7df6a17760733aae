package relay

import (
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// probeRows is how many rows are tried at a time for destinations that are failing.
const probeRows = 4

// sweepAsideForever serves the destinations that are set aside, so that neither
// their failures nor their backlogs are in the way of other rows.
func (r *Relay) sweepAsideForever() {
	next := time.NewTimer(sweepInterval)
	for {
		select {
		case <-r.running.Done():
			return
		case <-r.destinations.ready:
		case <-next.C:
			began := time.Now()
			r.sweepNewEvents()
			r.probe()
			next.Reset(restAfter(began))
		}
		r.drain()
	}
}

// restAfter returns the pause after a search that may have passed over a great many
// rows. It keeps such searches to a small share of the database's time.
func restAfter(began time.Time) time.Duration {
	return min(max(sweepInterval, 10*time.Since(began)), longestLease)
}

// probe tries a few rows of each failing destination, to see whether it is mended.
func (r *Relay) probe() {
	selected := driver.Selection{Limit: probeRows}
	for selected.Only, _ = r.destinations.idleAside(true); len(selected.Only) > 0; {
		rows, claimed := r.claim(selected, r.Clock.Now())
		if len(rows) == 0 {
			if claimed {
				r.release(selected.Only)
			}
			return
		}
		r.publishSwept(rows, func() {})
		selected.From = rows[0].Due
		selected.Only = slices.DeleteFunc(selected.Only, func(group driver.RowGroup) bool {
			return slices.ContainsFunc(rows, func(row driver.OutboxRow) bool {
				return row.Message.To == group.To && len(row.Message.Body) >= group.MinSize
			})
		})
	}
}

// sweepNewEvents publishes a batch of the events that have never been tried. One full
// subscription has the broker reject an event, but the others get it all the same.
func (r *Relay) sweepNewEvents() {
	failing, _ := r.destinations.idleAside(true)
	topics := slices.DeleteFunc(failing, func(group driver.RowGroup) bool { return group.To.Kind != driver.Topic || group.MinSize > 0 })
	if len(topics) > 0 {
		rows, _ := r.claim(driver.Selection{Only: topics, Unclaimed: true}, r.Clock.Now())
		r.publishSwept(rows, func() {})
	}
}

// drain publishes a batch for the destinations that take messages. When it has been
// confirmed, they are ready for the next.
func (r *Relay) drain() {
	working, from := r.destinations.idleAside(false)
	if len(working) == 0 {
		return
	}
	now := r.Clock.Now()
	rows, claimed := r.claim(driver.Selection{Only: working, From: from}, now)
	switch {
	case len(rows) > 0 && now.Sub(rows[0].Due) > recent:
		r.destinations.passed(working, rows[0].Due)
	case claimed: // Recent rows are no backlog, and a busy destination always has some.
		r.release(working)
	}
	if len(rows) > 0 {
		r.publishSwept(rows, func() {})
		signal(r.destinations.ready) // for those that had no row in this batch
	}
}

func (r *Relay) release(groups []driver.RowGroup) {
	if r.destinations.release(groups) {
		signal(r.alarm.rung)
	}
}
