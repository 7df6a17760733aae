package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// callsPerLimit ties the probe's rate to its limit, so that a machine that is
	// given longer is not swamped by the calls themselves.
	callsPerLimit    = 100
	shortestInterval = 50 * time.Millisecond
	// longestRecovery is how long after a fault the replicas may take to say that
	// they are healthy, and to answer. The probe is watched again then, whatever they say.
	longestRecovery = 30 * time.Second
	// recoveryGrace follows that. It outlasts the runtime's longest pause between two tries.
	recoveryGrace = 3 * time.Second
)

// A probe calls an endpoint at a steady rate, without waiting for the answers.
// A call that begins while it is watched, and gets no answer in time, has stalled.
type probe struct {
	call  func(context.Context) error
	limit time.Duration

	judged sync.WaitGroup
	mu     sync.Mutex
	since  time.Time // zero unless watched
	result probeResult
}

type probeResult struct {
	watched       time.Duration
	calls, stalls int
	slowest       time.Duration // of those that were answered
	firstStall    error
}

// run returns when ctx and all calls have ended.
func (p *probe) run(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for sleep(ctx, max(p.limit/callsPerLimit, shortestInterval)) == nil {
		calls.Go(func() { p.callOnce(ctx) })
	}
}

func (p *probe) callOnce(ctx context.Context) {
	p.mu.Lock()
	watched := !p.since.IsZero()
	if watched {
		p.judged.Add(1)
		defer p.judged.Done()
	}
	p.mu.Unlock()

	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	err := p.call(limited)
	if !watched || ctx.Err() != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.result.calls++
	if err == nil {
		p.result.slowest = max(p.result.slowest, time.Since(began))
	} else if p.result.stalls++; p.result.stalls == 1 {
		p.result.firstStall = fmt.Errorf("at %s: %w", began.Format(time.TimeOnly), err)
	}
}

// watch judges the calls that begin during calm. It returns once they have
// all ended, so that the next fault cannot be the cause of a stall.
func (p *probe) watch(calm func() error) error {
	p.mu.Lock()
	p.since = time.Now()
	p.mu.Unlock()
	err := calm()
	p.mu.Lock()
	p.result.watched += time.Since(p.since)
	p.since = time.Time{}
	p.mu.Unlock()
	p.judged.Wait()
	return err
}

// state returns the result so far, and when the current watch began, if there is one.
func (p *probe) state() (result probeResult, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.result, p.since
}

func (r probeResult) err() error {
	switch {
	case r.calls == 0:
		return errors.New("the probe was never watched")
	case r.stalls > 0:
		return fmt.Errorf("%d calls of the probe stalled while no fault was on, the first %w", r.stalls, r.firstStall)
	}
	return nil
}

// awaitRecovery waits out the time after a fault in which the probe may stall.
func (w *world) awaitRecovery(ctx context.Context) error {
	end := time.Now().Add(longestRecovery)
	for _, r := range w.replicas {
		err := await(ctx, r.name+" to recover", time.Until(end), func(context.Context) error {
			if !r.afflicted.TryLock() {
				return errNotYet
			}
			defer r.afflicted.Unlock()
			if s := r.process.status.Load(); s == nil || s.Trouble != "" {
				return fmt.Errorf("its status is %+v", s)
			}
			return nil
		})
		if err != nil {
			w.logf("%v", err)
			break
		}
	}
	// An answer shows that the calls that piled up during the faults are gone.
	if err := await(ctx, "the probe to recover", time.Until(end), w.probe.call); err != nil {
		w.logf("%v", err)
	}
	return sleep(ctx, recoveryGrace)
}
