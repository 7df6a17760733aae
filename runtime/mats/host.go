package mats

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// A HostOption says how the stages of an endpoint are run.
type HostOption func(*engine.Hosting) error

const maxBatch = 1000

// Concurrency sets how many messages each stage handles at once on this node,
// from 1 to 4096. The default is 8, or one batch with [Batch].
func Concurrency(n int) HostOption {
	return func(h *engine.Hosting) error {
		h.Concurrency = n
		return engine.CheckConcurrency(n)
	}
}

// TimeLimit sets how long one run of a stage may take. Then its context is
// cancelled and its transaction rolled back, whether or not the function
// returns, and the run counts as a failed attempt. Time spent waiting for a
// database connection does not count, so the context has no Deadline. The default
// is a minute.
func TimeLimit(d time.Duration) HostOption {
	return func(h *engine.Hosting) error {
		if d <= 0 {
			return fmt.Errorf("TimeLimit(%v) must be positive", d)
		}
		h.TimeLimit = d
		return nil
	}
}

// AtLeastOnce keeps no record of the messages that an endpoint has handled. No
// flow is lost, but after a crash a stage's SQL and sends may take effect again,
// and [IdempotencyKey] has no effect. It is the only way to host without a
// database.
func AtLeastOnce() HostOption {
	return func(h *engine.Hosting) error {
		h.AtLeastOnce = true
		return nil
	}
}

// SingleActive lets only one replica at a time consume each of the endpoint's
// stages, or the subscription. Another takes over within seconds of the broker
// losing it. With Concurrency(1), messages are then handled one by one, and those of
// ordinary flows in order of arrival, except for retries. A node without a database must
// keep the broker from counting returns, so there a waiting message that has gone back to
// its queue once moves to the end at the next stop or long pause, and those that eight
// crashes or lost connections have returned run in any order. It is not a lock on the
// database: a replica that is cut off may still be finishing a message when the next one
// starts.
func SingleActive() HostOption {
	return func(h *engine.Hosting) error {
		h.SingleActive = true
		return nil
	}
}

// Batch lets up to n messages, at most 1,000, share one transaction when they
// are already waiting. It never waits for more. They are handled one after
// another, so they see each other's writes, and share locks and settings until
// all commit.
//
// If any of them fails, all are rolled back and run again one at a time, and only
// a failure then counts as an attempt. Each still takes effect exactly once.
// A batch that has to wait for a lock is rolled back too. The node then tries the
// stage with and without batches, and keeps to the faster way for a while.
//
// It suits short stages. It does not suit those that are slow, often fail, or
// change the transaction's settings.
func Batch(n int) HostOption {
	return func(h *engine.Hosting) error {
		if n < 1 || n > maxBatch {
			return fmt.Errorf("Batch(%d) must be from 1 to %d", n, maxBatch)
		}
		h.Batch = n
		return nil
	}
}

// RetryPolicy says how often, and how soon, a failed stage is run again. The
// pause doubles after each attempt. A waiting message holds up no other.
// Zero fields take their defaults.
//
// On a node with a database, each pause is up to a quarter longer at random, or up
// to a fifth shorter near MaxDelay. It always lies between Delay and MaxDelay.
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

// Retry sets what happens when a stage returns an error, panics or passes its
// time limit. Outages, deadlocks and shutdowns use up no attempts.
func Retry(policy RetryPolicy) HostOption {
	return func(h *engine.Hosting) error {
		p := policy
		p.Attempts = cmp.Or(p.Attempts, engine.DefaultRetry.Attempts)
		p.Delay = cmp.Or(p.Delay, min(engine.DefaultRetry.Delay, cmp.Or(p.MaxDelay, engine.DefaultRetry.Delay)))
		p.MaxDelay = cmp.Or(p.MaxDelay, max(engine.DefaultRetry.MaxDelay, p.Delay))
		if p.Attempts < 1 || p.Delay < time.Millisecond || p.Delay > p.MaxDelay || p.MaxDelay > engine.LongestPause {
			return fmt.Errorf("Retry(%+v) needs Attempts >= 1 and 1ms <= Delay <= MaxDelay <= 24h", policy)
		}
		h.Retry = engine.RetryPolicy(p)
		return nil
	}
}

// Schedule runs tick as a stage with the given id ("Service.name") at each time
// that a cron expression names. Its SQL and its sends take effect once per tick,
// however many replicas there are.
//
// The expression has five fields, or six with the seconds first, or is one such
// as "@daily". The zone is a name such as "Europe/Oslo" or "UTC".
//
// When the clocks change, a time of day that comes twice ticks once, and one that
// is skipped ticks at the end of the gap. Of the ticks that fall in an outage, or
// while no replica runs, the first is run late and the rest are skipped.
func Schedule(node *Node, id, expression, zone string, tick func(ctx context.Context, s *Stage, due time.Time) error, options ...HostOption) {
	engine.HostSchedule(node.engine(), id, expression, zone, tick, options, func(s *engine.Stage, due time.Time) error {
		return tick(s.Context(), (*Stage)(s), due)
	})
}
