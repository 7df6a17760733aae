package engine

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/pause"
	"github.com/matsgen/matsgen/runtime/internal/worker"
	"github.com/matsgen/matsgen/runtime/printable"
)

// SetPaused pauses or resumes a target on this node.
func (n *Node) SetPaused(ctx context.Context, target string, paused bool) error {
	return n.reconfigure(ctx, target, func(p *worker.Pool) { p.SetPaused(paused) })
}

// SetConcurrency is as for mats.Node.
func (n *Node) SetConcurrency(ctx context.Context, target string, concurrency int) error {
	if err := CheckConcurrency(concurrency); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	return n.reconfigure(ctx, target, func(p *worker.Pool) { p.Resize(concurrency) })
}

func (n *Node) reconfigure(ctx context.Context, target string, change func(*worker.Pool)) error {
	stages := n.hosted.find(target)
	switch {
	case len(stages) == 0:
		return fmt.Errorf("mats: %s hosts no endpoint or stage %q", n.config.App, target)
	case ctx.Err() != nil:
		return fmt.Errorf("mats: %w", ctx.Err())
	case n.life.State() != lifecycle.Running:
		return fmt.Errorf("mats: %w", lifecycle.ErrNotRunning)
	}
	for _, h := range stages {
		change(h.pool)
	}
	return nil
}

// listenForCommands lets operators' tools control and watch the node. It then applies the
// pauses that are in the database, so that none falls between the two.
func (n *Node) listenForCommands(ctx context.Context, c *connection) error {
	pauses := n.newPauseKeeper()
	flows, err := n.newFlowCommands(ctx, c)
	if err != nil {
		return err
	}
	agent := &control.Agent{
		App: n.config.App, Replica: n.replica, Conn: c.conn, SizeLimit: c.sizeLimit, Logger: n.config.Logger, Traffic: &n.traffic,
		Stages:         func(target string) []string { return stageIDs(n.hosted.find(target)) },
		Describe:       func(countRetries bool) ([]byte, error) { return n.config.Describe(n.Status(countRetries)) },
		Pause:          func(ctx context.Context, command control.Command) error { return n.runPause(ctx, pauses, command) },
		SetConcurrency: n.SetConcurrency,
		Flows:          flows, Queries: semaphore.NewWeighted(control.MaxQueries), Go: n.life.Workers.Go,
	}
	hear := func(ctx context.Context, m driver.Message) error { return agent.Hear(ctx, m.Body) }
	if err := n.listen(ctx, c.conn, listener{topic: flow.ControlTopic, hear: hear}); err != nil {
		return err
	}
	if err := database.Retry(ctx, n.dbTracker, pauses.Sync); err != nil {
		return err
	}
	tracker := outage.NewTracker(n.config.Logger, "record of pauses")
	n.life.Workers.Go(func() {
		pauses.Watch(n.life.Until(lifecycle.Draining), func(err error) {
			if n.dbTracker.Err() == nil { // An outage of the whole database is logged already.
				_ = tracker.Report(err)
			}
		})
	})
	return nil
}

func (n *Node) newPauseKeeper() *pause.Keeper {
	stages, pools := n.hosted.all(), map[string]*worker.Pool{}
	for _, h := range stages {
		pools[h.id] = h.pool
	}
	return pause.NewKeeper(pause.Config{
		Store: n.db.Settings(), Prefix: n.config.Prefix, App: n.config.App, Stages: stageIDs(stages),
		Apply: func(stage string, paused bool, by string) {
			switch was := pools[stage].Status().Paused; {
			case paused && !was:
				n.config.Logger.Warn("stage paused on all replicas", "stage", stage, "by", by)
			case was && !paused:
				n.config.Logger.Info("stage resumed on all replicas", "stage", stage, "by", by)
			}
			pools[stage].SetPaused(paused)
		},
	})
}

// runPause pauses or resumes. Unless the command is for this replica alone, it is recorded.
func (n *Node) runPause(ctx context.Context, pauses *pause.Keeper, command control.Command) error {
	paused, stages := command.Action == control.Pause, n.hosted.find(command.Target)
	if command.Node == n.replica || len(stages) == 0 {
		return n.SetPaused(ctx, command.Target, paused)
	}
	recorded := pause.Command{
		ID: printable.Cut(command.ID, flow.MaxName), Endpoint: flow.EndpointOf(stages[0].id), Paused: paused, By: printable.Cut(command.By, 2*flow.MaxName),
	}
	if command.Target != recorded.Endpoint {
		recorded.Stage = stages[0].id
	}
	return pauses.Run(ctx, recorded)
}

func stageIDs(stages []*hostedStage) (ids []string) {
	for _, h := range stages {
		ids = append(ids, h.id)
	}
	return ids
}
