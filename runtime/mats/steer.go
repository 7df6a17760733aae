package mats

import (
	"context"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// firstStage names an endpoint's first stage alone, whose id is the endpoint's.
const firstStage = "Start"

// Pause has this node take no more messages for a target, until Resume or its
// next start. Running stages finish. Messages that it has fetched go back to
// their queue.
//
// The target is "Service.name" for all of an endpoint's stages, and
// "Service.name:Stage" or "Service.name:Start" for one. Package admin and matsctl
// pause all replicas, and that outlasts restarts.
func (n *Node) Pause(ctx context.Context, target string) error {
	return n.steer(ctx, target, func(p *worker.Pool) { p.SetPaused(true) })
}

// Resume ends a pause on this node. One that was sent to all replicas still holds
// for the others, and for this one at its next start.
func (n *Node) Resume(ctx context.Context, target string) error {
	return n.steer(ctx, target, func(p *worker.Pool) { p.SetPaused(false) })
}

// SetConcurrency replaces the [Concurrency] of a target, as for [Node.Pause], until
// the node's next start.
func (n *Node) SetConcurrency(ctx context.Context, target string, concurrency int) error {
	if err := checkConcurrency(concurrency); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	return n.steer(ctx, target, func(p *worker.Pool) { p.Resize(concurrency) })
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

func (n *Node) steer(ctx context.Context, target string, change func(*worker.Pool)) error {
	stages := n.stagesOf(target)
	if len(stages) == 0 {
		return fmt.Errorf("mats: %s hosts no endpoint or stage %q", n.app, target)
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if !n.receiving || n.intake.Err() != nil {
		return fmt.Errorf("mats: %w", ErrNotRunning)
	}
	for _, h := range stages {
		change(h.pool)
	}
	return nil
}
