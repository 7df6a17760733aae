package mats

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// firstStage names an endpoint's first stage alone, whose id is the endpoint's.
const firstStage = "Start"

// Pause has this node take no more messages for a target, until Resume or its
// next start. Running stages finish. Messages that it has fetched go back to
// their queue, where those of non-persistent flows are dropped.
//
// The target is "Service.name" for all of an endpoint's stages, and
// "Service.name:Stage" or "Service.name:Start" for one. Package admin and matsctl
// send the same commands to all replicas.
func (n *Node) Pause(ctx context.Context, target string) error {
	return n.steer(ctx, target, (*worker.Pool).Pause)
}

// Resume ends a [Node.Pause].
func (n *Node) Resume(ctx context.Context, target string) error {
	return n.steer(ctx, target, (*worker.Pool).Resume)
}

// SetConcurrency replaces the [Concurrency] of a target, as for [Node.Pause], until
// the node's next start. After a large change it subscribes anew, which can drop
// a message of a non-persistent flow.
func (n *Node) SetConcurrency(ctx context.Context, target string, concurrency int) error {
	if err := checkConcurrency(concurrency); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	return n.steer(ctx, target, func(p *worker.Pool, ctx context.Context) error { return p.Resize(ctx, concurrency) })
}

func (n *Node) stagesOf(target string) (stages []*hostedStage) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, h := range n.stages {
		if h.id == target || flow.EndpointOf(h.id) == target || flow.StageID(h.id, firstStage) == target {
			stages = append(stages, h)
		}
	}
	return stages
}

func (n *Node) steer(ctx context.Context, target string, change func(*worker.Pool, context.Context) error) error {
	stages := n.stagesOf(target)
	if len(stages) == 0 {
		return fmt.Errorf("mats: %s hosts no endpoint or stage %q", n.app, target)
	}
	n.mu.RLock()
	running := n.receiving && n.intake.Err() == nil
	if running {
		n.workers.Add(1) // so that Stop waits for the workers that are hired here
		defer n.workers.Done()
	}
	n.mu.RUnlock()
	if !running {
		return fmt.Errorf("mats: %w", ErrNotRunning)
	}
	ctx, cancel := outage.Until(ctx, n.intake)
	defer cancel()
	var group errgroup.Group
	for _, h := range stages {
		group.Go(func() error { return change(h.pool, ctx) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	return nil
}
