package ratelimit

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/settings"
)

// reportSoon sees to it that runs are reported, and unused permits returned. It needs l.mu.
func (l *Limiter) reportSoon() {
	if l.reportDue {
		return
	}
	l.reportDue = true
	l.config.Clock.At(l.config.Clock.Now().Add(l.config.reportDelay()), func() {
		l.mu.Lock()
		l.reportDue = false
		l.mu.Unlock()
		_, _ = l.exchange(l.config.Life, false) // At worst the whole lease counts as used.
	})
}

// exchange reports this replica's runs, and renews its lease: with more permits for the workers
// that wait, or else with only those that they need. It returns when to ask again, if there
// were too few.
func (l *Limiter) exchange(ctx context.Context, more bool) (next time.Time, err error) {
	if err := l.writing.Acquire(ctx, 1); err != nil {
		return next, err
	}
	defer l.writing.Release(1)

	c := &l.config
	var now time.Time
	var runs, leased entry
	row := settings.Row[record]{Store: c.Settings, Prefix: c.Prefix, Name: "rate " + c.Stage}
	r, err := row.Update(ctx, func(r *record) error {
		now = c.Clock.Now()
		r.expire(now, c.window())
		var kept, wanted int
		runs, kept, wanted = l.request(now, more)
		// What the replica has stays its own, even if others go by a higher limit.
		kept = min(kept, r.Leases[l.replica].Count)
		delete(r.Leases, l.replica)
		r.addRuns(runs, c.window())
		if leased = (entry{max(kept, min(wanted, c.Runs-r.total())), now.Add(leaseTime).UnixMilli()}); leased.Count > 0 {
			r.Leases[l.replica] = leased
		}
		return nil
	})
	if err != nil && ctx.Err() != nil || c.Database.Report(err) != nil {
		return next, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lease.renew(runs.Count, leased); l.lease.free(now) > 0 {
		l.reportSoon()
		l.endSleep()
	}
	return l.nextChance(&r, now), nil
}

// request returns the runs to report, and how many permits the replica keeps and would like to
// have. It gives up the others at once, since the record is about to lose them.
func (l *Limiter) request(now time.Time, more bool) (runs entry, kept, wanted int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted = l.lease.reserved + l.lease.wanted
	if more && !l.config.Deterministic {
		wanted += l.config.Runs / spareShare
	}
	if l.lease.permits = min(l.lease.valid(now), wanted); !more {
		wanted = l.lease.permits
	}
	return l.lease.unreported, l.lease.permits, wanted
}

// nextChance is when the oldest runs cease to count, or sooner if a lease may be returned.
func (l *Limiter) nextChance(r *record, now time.Time) time.Time {
	next := now.Add(2 * l.config.reportDelay())
	if len(r.Runs) > 0 {
		if oldest := r.Runs[0].expiry(l.config.window()); len(r.Leases) == 0 || oldest.Before(next) {
			return oldest
		}
	}
	return next
}
