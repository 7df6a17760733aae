package mats

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/pause"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

const (
	// pauseInterval is how long a replica that missed a command may go on without it.
	pauseInterval = 2 * time.Second
	// pauseTimeout keeps a command that waits for the database from holding up later ones.
	pauseTimeout = 10 * time.Second
)

// keepPauses applies the pauses that are in the database, now and while the node runs.
func (n *Node) keepPauses(ctx context.Context) error {
	if n.store == nil || len(n.stages) == 0 {
		return nil
	}
	config, pools := pause.Config{Store: n.store, Fabric: n.prefix, App: n.app}, map[string]*worker.Pool{}
	for _, h := range n.stages {
		config.Stages, pools[h.id] = append(config.Stages, h.id), h.pool
	}
	config.Apply = func(stage string, paused bool, by string) {
		switch was := pools[stage].Status().Paused; {
		case paused && !was:
			n.logger.Warn("stage paused on all replicas, until it is resumed", "stage", stage, "by", by)
		case was && !paused:
			n.logger.Info("stage resumed on all replicas", "stage", stage, "by", by)
		}
		pools[stage].SetPaused(paused)
	}
	n.pauses = pause.NewKeeper(config)
	if err := n.awaitPauses(ctx); err != nil {
		return err
	}
	n.workers.Go(func() {
		trouble := outage.NewTracker(n.logger, "record of pauses")
		for {
			select {
			case <-time.After(pauseInterval):
			case <-n.intake.Done():
				return
			}
			if err := n.syncPauses(n.intake); n.intake.Err() == nil && n.database.Err() == nil {
				_ = trouble.Report(err)
			}
		}
	})
	return nil
}

// awaitPauses reads the pauses, and waits for a database that is away.
func (n *Node) awaitPauses(ctx context.Context) error {
	if n.pauses == nil {
		return nil
	}
	return n.retryStore(ctx, n.syncPauses)
}

func (n *Node) syncPauses(ctx context.Context) error {
	ctx, cancel := driver.WithTimeLimit(ctx, relay.StoreTimeout)
	defer cancel()
	return n.pauses.Sync(ctx)
}

// obeyPause pauses or resumes. Unless the command is for this replica alone, it lasts.
func (n *Node) obeyPause(ctx context.Context, command control.Command) error {
	paused, stages := command.Action == control.Pause, n.stagesOf(command.Target)
	if n.pauses == nil || command.Node == n.replica || len(stages) == 0 {
		return n.steer(ctx, command.Target, func(p *worker.Pool) { p.SetPaused(paused) })
	}
	lasting := pause.Command{
		ID: flow.Cut(command.ID, flow.MaxName), Endpoint: flow.EndpointOf(stages[0].id), Paused: paused, By: flow.Cut(command.By, 2*flow.MaxName),
	}
	if command.Target != lasting.Endpoint {
		lasting.Stage = stages[0].id
	}
	n.pauses.Hear(lasting)
	ctx, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	if err := n.syncPauses(ctx); err != nil {
		return fmt.Errorf("done on this replica, which goes on trying to record it for those that start later: %w", err)
	}
	return nil
}
