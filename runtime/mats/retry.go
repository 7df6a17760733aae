package mats

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// RetryPolicy says how often, and how soon, a failed stage is run again. The
// pause doubles after each attempt. A waiting message holds up no other.
// Zero fields take their defaults.
type RetryPolicy struct {
	// Attempts counts the first run too. The default is 6; see also
	// [UntilSuccessful].
	Attempts int
	// Delay is the pause after the first attempt. The default is a second.
	Delay time.Duration
	// MaxDelay caps the pause, at a day at most. The default is five minutes, or
	// Delay if that is longer.
	MaxDelay time.Duration
}

// UntilSuccessful is the RetryPolicy.Attempts that never gives up on an error. A
// message that is refused, cannot be read or kills the process is still dead-lettered.
const UntilSuccessful = math.MaxInt32

const longestRetryDelay = 24 * time.Hour

var defaultRetry = RetryPolicy{Attempts: 6, Delay: time.Second, MaxDelay: 5 * time.Minute}

// Retry sets what happens when a stage returns an error, panics or passes its
// time limit. Outages, deadlocks and shutdowns use up no attempts.
func Retry(policy RetryPolicy) HostOption {
	return func(h *hosting) error {
		p := policy
		p.Attempts = cmp.Or(p.Attempts, defaultRetry.Attempts)
		p.Delay = cmp.Or(p.Delay, min(defaultRetry.Delay, cmp.Or(p.MaxDelay, defaultRetry.Delay)))
		p.MaxDelay = cmp.Or(p.MaxDelay, max(defaultRetry.MaxDelay, p.Delay))
		if p.Attempts < 1 || p.Delay < time.Millisecond || p.Delay > p.MaxDelay || p.MaxDelay > longestRetryDelay {
			return fmt.Errorf("Retry(%+v) needs Attempts >= 1 and 1ms <= Delay <= MaxDelay <= 24h", policy)
		}
		h.retry = p
		return nil
	}
}

// delay returns the pause after the given number of failed attempts.
func (p RetryPolicy) delay(attempts int) time.Duration {
	delay := p.Delay
	for ; attempts > 1 && delay < p.MaxDelay; attempts-- {
		delay *= 2
	}
	return min(delay, p.MaxDelay)
}

// delays returns every pause that the policy can ask for.
func (p RetryPolicy) delays() []time.Duration {
	var delays []time.Duration
	for attempts := 1; attempts < p.Attempts; attempts++ {
		delays = append(delays, p.delay(attempts))
		if p.delay(attempts) == p.MaxDelay {
			break
		}
	}
	return delays
}
