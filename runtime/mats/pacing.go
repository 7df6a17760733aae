package mats

import (
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/ratelimit"
)

const (
	maxRateRuns   = 1_000_000_000
	longestPeriod = 366 * 24 * time.Hour
	// shortestRetryAfter keeps a stage that is told "0" from spinning, as no attempts would end that.
	shortestRetryAfter = 100 * time.Millisecond
)

// RateLimit lets each of the endpoint's stages begin at most n runs in any period of
// the length per, over all replicas. All n may begin at once. Every call of the stage's
// function counts, also in a retry or a batch. A message that waits holds no
// transaction and uses no attempt, and a backlog stays with the broker.
//
// A run counts for a twelfth longer than per, though for 20 ms at least and 5 s at most.
// That allows for clocks that differ, and for the time that a call takes to arrive.
//
// The replicas keep count in their database, so Start fails without one. A [Direct] move
// becomes an ordinary one, since its stage may have to wait.
func RateLimit(n int, per time.Duration) HostOption {
	return func(h *engine.Hosting) error {
		if n < 1 || n > maxRateRuns || per < time.Millisecond || per > longestPeriod {
			return fmt.Errorf("RateLimit(%d, %v) needs from 1 to %d runs, in a period from 1ms to a year", n, per, maxRateRuns)
		}
		h.RateLimit = ratelimit.Limit{Runs: n, Per: per}
		return nil
	}
}

// RetryAfter returns an error that rolls the stage back and runs it again after d, at
// no cost in attempts. Use it when another system has said when to come back. err is
// the reason, for logs and interceptors, and may be nil.
//
// d is kept between 100 ms and a day. A node without a database rounds it up to 1, 2,
// 4, 8… seconds. Nothing limits how often a message is postponed.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = errors.New("postponed without a reason")
	}
	return &fault.Fault{Reason: flow.ReasonError, Err: err, RetryAfter: min(max(d, shortestRetryAfter), engine.LongestPause)}
}
