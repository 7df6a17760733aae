package relay

import (
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// probeRows is how many rows are tried at a time for destinations that are failing.
const probeRows = 4

// sweepQuarantinedForever serves the destinations that are quarantined, so that neither
// their failures nor their backlogs are in the way of other rows.
func (o *Outbox) sweepQuarantinedForever() {
	next := time.NewTimer(sweepInterval)
	for {
		select {
		case <-o.running.Done():
			return
		case <-o.destinations.ready:
		case <-next.C:
			began := time.Now()
			o.sweepNewEvents()
			o.probe()
			next.Reset(pauseAfter(began))
		}
		o.drain()
	}
}

// pauseAfter returns the pause after a search that may have passed over a great many
// rows. It keeps such searches to a small share of the database's time.
func pauseAfter(began time.Time) time.Duration {
	return min(max(sweepInterval, 10*time.Since(began)), longestLease)
}

// probe tries a few rows of each failing destination, to see whether it has recovered.
func (o *Outbox) probe() {
	selected := driver.Selection{Limit: probeRows}
	for selected.Only, _ = o.destinations.idleQuarantined(true); len(selected.Only) > 0; {
		rows, err := o.claim(o.running, selected, o.Clock.Now())
		if len(rows) == 0 {
			if err == nil {
				o.destinations.release(selected.Only)
			}
			return
		}
		o.publishSwept(rows, func() {})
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
func (o *Outbox) sweepNewEvents() {
	failing, _ := o.destinations.idleQuarantined(true)
	topics := slices.DeleteFunc(failing, func(group driver.RowGroup) bool { return group.To.Kind != driver.Topic || group.MinSize > 0 })
	if len(topics) > 0 {
		rows, _ := o.claim(o.running, driver.Selection{Only: topics, Unclaimed: true}, o.Clock.Now())
		o.publishSwept(rows, func() {})
	}
}

// drain publishes a batch for the destinations that take messages. When it has been
// confirmed, they are ready for the next.
func (o *Outbox) drain() {
	working, from := o.destinations.idleQuarantined(false)
	if len(working) == 0 {
		return
	}
	now := o.Clock.Now()
	rows, err := o.claim(o.running, driver.Selection{Only: working, From: from}, now)
	switch {
	case len(rows) > 0 && now.Sub(rows[0].Due) > recent:
		o.destinations.passed(working, rows[0].Due)
	case err == nil: // Recent rows are no backlog, and a busy destination always has some.
		o.destinations.release(working)
	}
	if len(rows) > 0 {
		o.publishSwept(rows, func() {})
		signal(o.destinations.ready) // for those that had no row in this batch
	}
}
