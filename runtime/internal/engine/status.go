package engine

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/retrycount"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// A Status is what a mats.Description is made from.
type Status struct {
	Config                                 *Config
	Replica                                string
	CreatedAt                              time.Time
	Health                                 error
	Stuck                                  []relay.Stuck
	LateSuccesses, BusyRefusals, Unclaimed int64
	// Retries is nil unless they were to be counted, and wait in a database.
	Retries    *retrycount.Count
	RetriesErr error
	Stages     []StageStatus
}

// A StageStatus is one stage on one node.
type StageStatus struct {
	ID, Source     string
	Schedule, Zone string
	Handler        *Handler
	Hosting        Hosting
	Pool           worker.Status
	Runs           runstats.Snapshot
	RateLimited    bool
}

// Status does no I/O, unless it is to count retries.
func (n *Node) Status(countRetries bool) Status {
	status := Status{Config: &n.config, Replica: n.replica, CreatedAt: n.createdAt, Health: n.Health()}
	status.LateSuccesses, status.BusyRefusals, status.Unclaimed = n.counts.lateSuccesses.Load(), n.counts.busyRefusals.Load(), n.counts.unclaimed.Load()
	if c := n.connection.Load(); c != nil {
		status.Stuck = c.relay.Stuck()
	}
	var longestPause time.Duration
	for _, h := range n.hosted.all() {
		stage := StageStatus{ID: h.id, Source: h.source, Handler: h.handler, Hosting: h.Hosting, Pool: h.pool.Status(), Runs: h.stats.Snapshot(time.Now())}
		stage.RateLimited = h.pacer != nil && h.pacer.limiter.Waiting()
		if s := h.handler.schedule; s != nil {
			stage.Schedule, stage.Zone = s.expression, s.times.Zone().String()
		}
		status.Stages, longestPause = append(status.Stages, stage), max(longestPause, h.Retry.MaxDelay)
	}
	if countRetries {
		status.Retries, status.RetriesErr = n.db.Retries(longestPause)
	}
	return status
}

// Unsent is as for mats.Node.
func (n *Node) Unsent(ctx context.Context) (messages int, oldest time.Duration, err error) {
	if _, err := n.db.Store(); err != nil {
		return 0, 0, nil
	}
	c := n.connection.Load()
	if c == nil {
		return 0, 0, lifecycle.ErrNotRunning
	}
	return c.relay.Overdue(ctx)
}

// A ParkedCount is a mats.Parked.
type ParkedCount struct {
	Stage  string
	Flows  int
	Oldest time.Duration
}

// CountParked is as for mats.Node.Parked.
func (n *Node) CountParked(ctx context.Context, limit int) ([]ParkedCount, error) {
	store, noStore := n.db.Store()
	if noStore != nil {
		return nil, nil //nolint:nilerr // Nothing can be parked.
	}
	if _, err := n.beginSend(ctx); err != nil {
		return nil, err
	}
	defer n.life.Senders.Done()
	stored, err := store.CountWaits(ctx, n.config.Prefix, limit)
	if err != nil {
		return nil, err
	}
	byStage := map[string]driver.WaitCount{}
	for _, count := range stored {
		byStage[count.Stage] = count
	}
	var counts []ParkedCount
	for _, h := range n.hosted.all() {
		stored := byStage[n.config.Prefix+h.id]
		count := ParkedCount{Stage: h.id, Flows: stored.Count}
		if !stored.Oldest.IsZero() {
			count.Oldest = max(0, n.config.Clock.Now().Sub(stored.Oldest))
		}
		counts = append(counts, count)
	}
	return counts, nil
}
