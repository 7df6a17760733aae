package engine

import (
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// LongestPause bounds the wait before a retry.
const LongestPause = 24 * time.Hour

// retryPause returns the wait after the given number of failed attempts. It has no jitter
// in the broker, where each distinct pause takes a queue.
func (h *hostedStage) retryPause(attempts int) time.Duration {
	pause := h.Retry.pause(attempts)
	if h.node.retriesInBroker() || h.node.config.Deterministic {
		return pause
	}
	return h.Retry.jitter(pause)
}

// jitter keeps messages that failed together from coming back together. It adds up to a
// quarter or, where MaxDelay leaves no room for that, takes off up to a fifth.
func (p RetryPolicy) jitter(pause time.Duration) time.Duration {
	longest := min(pause+pause/4, p.MaxDelay)
	shortest := max(longest-longest/5, p.Delay)
	return shortest + rand.N(longest-shortest+1)
}

// retryAfter has a message run again when its stage has asked, with the attempts that it had.
func (h *hostedStage) retryAfter(r *run, cause *fault.Fault) error {
	pause := cause.RetryAfter
	if h.node.retriesInBroker() { // These few pauses include those of the default policy.
		rounded := time.Second
		for rounded < pause {
			rounded *= 2
		}
		pause = min(rounded, LongestPause)
	}
	headers := flow.WithAttempts(r.Headers, r.attempts)
	headers[flow.HeaderPostponed] = "true"
	if err := h.postpone(r, headers, pause); err != nil {
		return err
	}
	h.node.config.Logger.Debug("stage postponed", append(h.faultAttrs(r.message, cause), "delay", pause)...)
	h.endUncommitted(r, Postponed, cause)
	return nil
}

func (n *Node) retriesInBroker() bool {
	_, inBroker := n.db.Delay(time.Second)
	return inBroker > 0
}
