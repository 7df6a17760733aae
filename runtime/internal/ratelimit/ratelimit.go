// Package ratelimit keeps the runs of a stage, over all replicas, to so many in any window
// of time.
//
// The replicas share a record of the recent runs, in one of the database's settings. A
// replica leases permits there before it uses them, and soon afterwards reports when it did
// and returns the rest. So a run counts from the moment it begins, however long it took to
// get there, and one write serves many runs.
package ratelimit

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	leaseTime = 5 * time.Second
	// A worker keeps its message if a permit is due within shortWait, but for no longer than
	// longestWait in all. The stage is otherwise suspended.
	shortWait, longestWait = 3 * time.Second, 30 * time.Second
	// spareShare is the part of the limit that a replica leases beyond what its workers want.
	spareShare = 50
)

// A Limit is the argument of mats.RateLimit.
type Limit struct {
	Runs int
	Per  time.Duration
}

// margin allows for clocks that differ, and for the time from a run's start to its effect.
func (l Limit) margin() time.Duration { return min(max(l.Per/12, 20*time.Millisecond), 5*time.Second) }

// window is how long a run counts.
func (l Limit) window() time.Duration { return l.Per + l.margin() }

// reportDelay lets runs gather for one report, which still comes well before they cease to count.
func (l Limit) reportDelay() time.Duration { return min(l.margin()/2, time.Second) }

// Config describes the limiter of one stage on one replica.
type Config struct {
	Limit
	Prefix, Stage string
	Settings      driver.Settings
	// Database hears of the result of every use of Settings.
	Database *outage.Tracker
	Clock    driver.Clock
	// Life ends when the limiter is to leave the database alone.
	Life context.Context
	// Suspend has the stage leave its messages with the broker, or take them again. It must not
	// block, and should end the contexts of those who wait.
	Suspend func(bool)
	// Deterministic is for a clock that stands still. No worker then waits for it, and no
	// replica leases spare permits.
	Deterministic bool
}

// A Limiter gives out one replica's permits for one stage.
type Limiter struct {
	config  Config
	replica string
	// turn has workers wait in order, and writing allows one exchange at a time.
	turn, writing *semaphore.Weighted

	mu    sync.Mutex
	lease lease
	// wake, if set, ends the wait for permits, and the suspension that came with it.
	wake      func()
	reportDue bool
}

// New does no I/O.
func New(config Config) *Limiter {
	return &Limiter{config: config, replica: rand.Text()[:10], turn: semaphore.NewWeighted(1), writing: semaphore.NewWeighted(1)}
}

// Reserve waits for at least one permit, and reserves up to n. Each must go to Use or Release.
// It waits out an outage, and returns 0 if ctx ends first.
func (l *Limiter) Reserve(ctx context.Context, n int) int {
	began := time.Now()
	l.want(n)
	defer l.want(-n)
	if l.turn.Acquire(ctx, 1) != nil {
		return 0
	}
	defer l.turn.Release(1)
	for ctx.Err() == nil {
		if got := l.reserveFree(n); got > 0 {
			return got
		}
		var next time.Time
		if outage.Retry(ctx, func() (err error) {
			next, err = l.exchange(ctx, true)
			return err
		}) == nil {
			l.sleep(ctx, next, time.Since(began) > longestWait)
		}
	}
	return 0
}

// Use reports whether a run may begin now, and counts it if so. It does no I/O. It ends the
// caller's reservation, if there is one, and even then fails if the lease has run out.
func (l *Limiter) Use(reserved bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reportSoon()
	return l.lease.use(l.config.Clock.Now(), reserved)
}

// Release ends a reservation that was not needed.
func (l *Limiter) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lease.reserved--
	l.reportSoon()
	l.endSleep()
}

// Waiting reports whether workers wait for a permit, or the stage is suspended for want of one.
func (l *Limiter) Waiting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wake != nil
}

func (l *Limiter) want(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lease.wanted += n
}

func (l *Limiter) reserveFree(n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	n = min(n, l.lease.free(l.config.Clock.Now()))
	l.lease.reserved += n
	return n
}

// sleep waits until next, unless a permit is free sooner. A suspension outlasts it.
func (l *Limiter) sleep(ctx context.Context, next time.Time, overdue bool) {
	c, woken := &l.config, make(chan struct{})
	l.mu.Lock()
	if l.lease.free(c.Clock.Now()) > 0 {
		l.mu.Unlock()
		return
	}
	l.endSleep()
	cancel := c.Clock.At(next, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.endSleep()
	})
	suspend := overdue || c.Deterministic || next.Sub(c.Clock.Now()) > shortWait
	if suspend {
		c.Suspend(true)
	}
	l.wake = func() {
		cancel()
		close(woken)
		if suspend {
			c.Suspend(false)
		}
	}
	l.mu.Unlock()
	select {
	case <-woken:
	case <-ctx.Done():
	}
}

// endSleep needs l.mu.
func (l *Limiter) endSleep() {
	if l.wake != nil {
		l.wake()
		l.wake = nil
	}
}
