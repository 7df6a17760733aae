package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/internal/ratelimit"
)

const (
	defaultConcurrency = 8
	maxConcurrency     = 4096
	// batchConcurrency is one, since more workers split the backlog into smaller batches,
	// which can also deadlock with each other.
	batchConcurrency = 1
)

// Hosting says how the stages of an endpoint are run. Each field has a mats.HostOption.
type Hosting struct {
	Concurrency  int
	Batch        int
	TimeLimit    time.Duration
	Retry        RetryPolicy
	AtLeastOnce  bool
	SingleActive bool
	// RateLimit is zero for none.
	RateLimit ratelimit.Limit
	// Key comes from the directive, and is nil for an endpoint without one.
	Key *keys.Rule
}

// A HostOption is a mats.HostOption.
type HostOption interface{ ~func(*Hosting) error }

func newHosting[O HostOption](options []O) (h Hosting, err error) {
	h = Hosting{Batch: 1, TimeLimit: time.Minute, Retry: DefaultRetry}
	for _, option := range options {
		err = errors.Join(err, option(&h))
	}
	if h.Batch > 1 {
		h.Concurrency = cmp.Or(h.Concurrency, batchConcurrency)
	}
	h.Concurrency = cmp.Or(h.Concurrency, defaultConcurrency)
	return h, err
}

// CheckConcurrency reports what is wrong with a number of workers.
func CheckConcurrency(n int) error {
	if n < 1 || n > maxConcurrency {
		return fmt.Errorf("Concurrency(%d) must be from 1 to %d", n, maxConcurrency)
	}
	return nil
}

// RetryPolicy is a mats.RetryPolicy without zero fields.
type RetryPolicy struct {
	Attempts int
	Delay    time.Duration
	MaxDelay time.Duration
}

// DefaultRetry is the policy of an endpoint that is given none.
var DefaultRetry = RetryPolicy{Attempts: 6, Delay: time.Second, MaxDelay: 5 * time.Minute}

// pause returns the wait after the given number of failed attempts.
func (p RetryPolicy) pause(attempts int) time.Duration {
	pause := p.Delay
	for ; attempts > 1 && pause < p.MaxDelay; attempts-- {
		pause *= 2
	}
	return min(pause, p.MaxDelay)
}

// pauses returns every wait that the policy can ask for.
func (p RetryPolicy) pauses() (pauses []time.Duration) {
	for attempts := 1; attempts < p.Attempts; attempts++ {
		if pauses = append(pauses, p.pause(attempts)); p.pause(attempts) == p.MaxDelay {
			break
		}
	}
	return pauses
}
