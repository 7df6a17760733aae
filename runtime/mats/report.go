package mats

import (
	"context"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/retrycount"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
	"github.com/matsgen/matsgen/runtime/internal/tenancy"
)

// Runs says how a stage's work is going on one node.
type Runs struct {
	// These count the runs that ended with each [Verdict] in the latest Period, which is
	// about half a minute.
	Succeeded    int           `json:"succeeded,omitempty"`
	Failed       int           `json:"failed,omitempty"`
	Retried      int           `json:"retried,omitempty"`
	DeadLettered int           `json:"deadLettered,omitempty"`
	Period       time.Duration `json:"period"`
	// Longest is how long the worker that has been busy longest has had its message.
	// Usual is a moving average of the runs that committed.
	Longest time.Duration `json:"longest,omitempty"`
	Usual   time.Duration `json:"usual,omitempty"`
}

// Retries are the messages that wait in a node's database for another attempt.
type Retries struct {
	// Database is the same for the nodes that share one, and so count the same messages.
	Database string         `json:"database,omitempty"`
	ByStage  map[string]int `json:"byStage,omitempty"`
	// Error says why they could not be counted.
	Error string `json:"error,omitempty"`
}

// handleTimed is handleDeliveries, during which the worker counts as busy.
func (h *hostedStage) handleTimed(ctx context.Context, deliveries []driver.Delivery) {
	defer h.runs.End(h.runs.Begin(time.Now()))
	h.handleDeliveries(ctx, deliveries)
}

func (h *hostedStage) countCommitted(e *ending) {
	ended := runstats.Counts{Succeeded: len(e.jobs)}
	for _, j := range e.jobs {
		if j.failed {
			ended.Succeeded--
			ended.Failed++
		}
	}
	h.runs.Count(e.committed, ended, e.committed.Sub(e.began))
}

// countRejected counts a run that did not commit, if it used an attempt.
func (j *job) countRejected(verdict Verdict) {
	switch {
	case j.runs == nil:
	case verdict == Retried:
		j.runs.Count(time.Now(), runstats.Counts{Retried: 1}, 0)
	case verdict == DeadLettered:
		j.runs.Count(time.Now(), runstats.Counts{DeadLettered: 1}, 0)
	}
}

func (h *hostedStage) describeRuns() *Runs {
	s := h.runs.Snapshot(time.Now())
	return &Runs{s.Succeeded, s.Failed, s.Retried, s.DeadLettered, s.Period, s.Longest, s.Usual}
}

// describeRetries returns nil for a node without a database.
func (n *Node) describeRetries() *Retries {
	if n.store == nil {
		return nil
	}
	count, err := n.retries.Get(n.intake, &n.workers)
	if err != nil {
		return &Retries{Error: err.Error()}
	}
	return &Retries{Database: count.Database, ByStage: count.ByStage}
}

// countRetries looks no further ahead than a retry can lie, which spares it most timers.
func (n *Node) countRetries(ctx context.Context) (count retrycount.Count, err error) {
	const clockSkew = time.Minute
	var longest time.Duration
	for _, h := range n.stages {
		longest = max(longest, h.retry.MaxDelay)
	}
	if count.Database, err = tenancy.DatabaseID(ctx, n.store, n.prefix); err != nil {
		return count, err
	}
	byQueue, err := n.store.Retries(ctx, n.prefix, n.clock.Now().Add(longest+clockSkew))
	count.ByStage = map[string]int{}
	for queue, messages := range byQueue {
		stage, _, _ := strings.Cut(queue, "~")
		count.ByStage[stage] += messages
	}
	return count, err
}
