package relay

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	// Grace is how long a new row is left to the process that committed it.
	Grace = 5 * time.Second

	sweepInterval = time.Second
	// eagerInterval follows SweepSoon, and doubles back up to sweepInterval.
	eagerInterval = 300 * time.Microsecond

	// lockedPause is the wait before another look at a due row that could not be claimed.
	lockedPause = 50 * time.Millisecond

	// recent is how far back the main sweeper looks while destinations are quarantined.
	recent = 2 * sweepInterval
	// batchTimeout is how long other rows wait for a batch to be confirmed.
	batchTimeout = 250 * time.Millisecond

	firstLease   = 2 * time.Second
	longestLease = 5 * time.Second
)

// SweepSoon tells the sweeper that rows are about to be committed by someone who
// will not dispatch them.
func (o *Outbox) SweepSoon() { signal(o.rowsExpected) }

// An alarm wakes the sweeper when the earliest row that it knows of is due, so
// that timers are punctual without any polling.
type alarm struct {
	mu     sync.Mutex
	at     time.Time
	cancel func() // nil while the alarm is not set
}

// WakeAt tells the sweeper that a committed row is due at the given time.
func (o *Outbox) WakeAt(due time.Time) {
	a := &o.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	if o.running.Err() != nil || a.cancel != nil && !due.Before(a.at) {
		return
	}
	if a.cancel != nil {
		a.cancel()
	}
	a.at = due
	a.cancel = o.Clock.At(due, func() {
		a.clear()
		signal(o.destinations.wake)
	})
}

func (a *alarm) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancel != nil {
		a.cancel()
		a.cancel = nil
	}
}

func (o *Outbox) sweepForever() {
	interval := sweepInterval
	next := time.NewTimer(0)
	for {
		select {
		case <-o.running.Done():
			return
		case <-o.rowsExpected:
			if interval > eagerInterval {
				interval = eagerInterval
				next.Reset(interval)
			}
		case <-o.destinations.wake:
			_ = o.sweep(o.running) // o.Database has heard of the error
		case <-next.C:
			_ = o.sweep(o.running) // o.Database has heard of the error
			interval = min(2*interval, sweepInterval)
			next.Reset(interval)
		}
	}
}

// Flush does at once what the main sweeper would do next, and deletes the rows that
// are confirmed by then. It is for a caller that moves the Clock.
func (o *Outbox) Flush(ctx context.Context) error {
	if err := cmp.Or(o.sweep(ctx), o.deleteConfirmed(ctx)); err != nil {
		return err
	}
	if stuck := o.Stuck(); len(stuck) > 0 {
		return stuck[0].Cause
	}
	return nil
}

// sweep publishes what is due, and sets the alarm for the next row.
func (o *Outbox) sweep(ctx context.Context) error {
	o.sweeping.Lock()
	defer o.sweeping.Unlock()
	for {
		now := o.Clock.Now()
		rows, err := o.claim(ctx, o.mainSelection(now), now)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return o.wakeForNextRow(ctx, now)
		}
		o.sendAndDelete(ctx, rows)
	}
}

// A sweptBatch is the ids of the messages that the main sweeper is sending.
type sweptBatch struct {
	ids     map[string]bool
	deleted chan struct{}
}

func (o *Outbox) sendAndDelete(ctx context.Context, rows []driver.OutboxRow) {
	batch := &sweptBatch{ids: make(map[string]bool, len(rows)), deleted: make(chan struct{})}
	for _, row := range rows {
		batch.ids[row.Message.ID] = true
	}
	o.swept.Store(batch)
	defer close(batch.deleted)
	defer o.swept.Store(nil)
	o.publishBatch(rows)
	_ = o.deleteConfirmed(context.WithoutCancel(ctx)) // o.Database has heard of the error
}

// AwaitDeletion holds back a message that this node is sweeping, until its row is gone. If
// it killed the process first, every restart could sweep another copy of it.
func (o *Outbox) AwaitDeletion(messageID string) {
	if batch := o.swept.Load(); batch != nil && batch.ids[messageID] {
		select {
		case <-batch.deleted:
		case <-time.After(confirmTimeout):
		}
	}
}

func (o *Outbox) wakeForNextRow(ctx context.Context, sweptAt time.Time) error {
	return o.Database.Use(ctx, func(ctx context.Context) error {
		due, err := o.Store.NextDue(ctx, o.Prefix)
		if err != nil || due.IsZero() {
			return err
		}
		if !due.After(sweptAt) { // it is quarantined, or another replica is claiming it
			due = sweptAt.Add(lockedPause)
		}
		o.WakeAt(due)
		return nil
	})
}

// mainSelection returns the main sweeper's rows. While any are quarantined those are
// only recent ones, so that a timer never waits for a search among a great many.
func (o *Outbox) mainSelection(now time.Time) driver.Selection {
	if quarantined := o.destinations.quarantinedGroups(); len(quarantined) > 0 {
		return driver.Selection{Except: quarantined, From: now.Add(-recent)}
	}
	return driver.Selection{}
}

// sweepOlderForever publishes the rows that mainSelection leaves out for not being recent.
func (o *Outbox) sweepOlderForever() {
	for pause := sweepInterval; outage.Sleep(o.running, pause); {
		pause = sweepInterval
		for from := (time.Time{}); ; {
			quarantined, began := o.destinations.quarantinedGroups(), time.Now()
			if len(quarantined) == 0 {
				break
			}
			rows, _ := o.claim(o.running, driver.Selection{Except: quarantined, From: from}, o.Clock.Now())
			if pause = max(pause, pauseAfter(began)); len(rows) == 0 {
				break
			}
			o.publishBatch(rows)
			from = rows[0].Due
		}
	}
}

// publishBatch returns when each row has a result, or its destination is quarantined.
func (o *Outbox) publishBatch(rows []driver.OutboxRow) {
	finished := make(chan struct{})
	o.publishSwept(rows, func() { close(finished) })
	select {
	case <-finished:
	case <-time.After(batchTimeout):
		o.destinations.quarantineSlow()
	case <-o.running.Done():
	}
}

func (o *Outbox) claim(ctx context.Context, selected driver.Selection, now time.Time) (rows []driver.OutboxRow, err error) {
	err = o.Database.Use(ctx, func(ctx context.Context) (err error) {
		rows, err = o.Store.Claim(ctx, o.Prefix, selected, now, lease)
		return err
	})
	return rows, err
}

// publishSwept publishes claimed rows, and calls done when each has a result.
func (o *Outbox) publishSwept(rows []driver.OutboxRow, done func()) {
	finishOne := countDown(len(rows), done)
	for _, row := range rows {
		if o.local.has(row) { // Its renewal has had to wait, as it does for SQLite's one writer.
			finishOne()
		} else {
			o.publishRow(o.destinations.begin(&row.Message, true), row, finishOne)
		}
	}
}

// lease is how long a claim keeps a row from other sweepers, given its earlier claims.
func lease(claims int) time.Duration {
	return min(firstLease<<min(claims, 8), longestLease)
}

// Overdue counts the outbox rows that are late, and says by how much the latest is
// at least. A claim postpones a row, so its leases are added back.
func (o *Outbox) Overdue(ctx context.Context) (rows int, oldest time.Duration, err error) {
	now := o.Clock.Now()
	overdue, err := o.Store.Overdue(ctx, o.Prefix, now, now.Add(longestLease))
	if overdue.Rows == 0 {
		return 0, 0, err
	}
	for claims := range overdue.MostClaims - 1 {
		oldest += lease(claims)
	}
	return overdue.Rows, max(oldest, now.Sub(overdue.EarliestDue)), nil
}
