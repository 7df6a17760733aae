package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// Start is as for mats.Node.
func (n *Node) Start(ctx context.Context) error {
	if n.life.Advance(lifecycle.Starting) != lifecycle.Created {
		return errors.New("mats: a node starts only once")
	}
	err := n.hosted.err()
	if err == nil {
		err = n.start(ctx)
	}
	close(n.started)
	if err != nil {
		_ = n.Stop(ctx) // The cause matters more than a hurried clean-up.
		return fmt.Errorf("mats: start %s: %w", n.config.App, err)
	}
	n.config.Logger.Debug("node started", "stages", len(n.hosted.all()))
	return nil
}

func (n *Node) start(ctx context.Context) error {
	running := n.life.Until(lifecycle.Draining)
	ctx, cancel := outage.Until(ctx, running)
	defer cancel()

	c, err := n.connect(ctx)
	if err != nil {
		return err
	}
	n.connection.Store(c)
	n.life.Advance(lifecycle.Connected)

	stages := n.hosted.all()
	for _, h := range stages {
		if err := h.checkBroker(c.conn.Capabilities()); err != nil {
			return fmt.Errorf("host %s: %w", flow.EndpointOf(h.id), err)
		}
	}
	if len(stages) > 0 {
		if err := n.listenForCommands(ctx, c); err != nil {
			return err
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return declareFailurePaths(groupCtx, c.conn, n.db, stages) })
	group.Go(func() error { return c.blobs.Consume(groupCtx, running, &n.life.Workers, c.conn) })
	for _, h := range stages {
		h.connection = c
		group.Go(func() error { return h.pool.Open(groupCtx, c.conn) })
		if h.handler.schedule != nil {
			group.Go(func() error { return h.startSchedule(groupCtx) })
		}
	}
	for _, l := range n.hosted.allListeners() {
		group.Go(func() error { return n.listen(groupCtx, c.conn, l) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, h := range stages {
		h.pool.Start(running, &n.life.Workers)
	}
	n.life.Advance(lifecycle.Running)
	return nil
}

// checkBroker reports what the stage needs, and the broker lacks.
func (h *hostedStage) checkBroker(has driver.Capabilities) error {
	switch _, inBroker := h.node.db.Delay(h.Retry.Delay); {
	case h.SingleActive && !has.Locks:
		return errors.New("SingleActive needs a broker that has locks")
	case inBroker > 0 && !has.Delays:
		return fmt.Errorf("this broker cannot delay messages, so a retry %w", database.ErrNone)
	}
	return nil
}

// declareFailurePaths makes sure now that retries and dead letters will work.
func declareFailurePaths(ctx context.Context, conn driver.Conn, db database.Database, stages []*hostedStage) error {
	var queues []driver.Queue
	var delays []time.Duration
	for _, h := range stages {
		if h.handler.Name != "" { // An endpoint's stages share their dead letters and their policy.
			continue
		}
		queues = append(queues, driver.Queue{Name: flow.DeadLetterQueue(h.id)})
		for _, pause := range h.Retry.pauses() {
			if _, inBroker := db.Delay(pause); inBroker > 0 && !slices.Contains(delays, inBroker) {
				delays = append(delays, inBroker)
			}
		}
	}
	return conn.Declare(ctx, queues, delays)
}

// Stopped is closed when Stop has finished.
func (n *Node) Stopped() <-chan struct{} { return n.life.Until(lifecycle.Stopped).Done() }

// Stop is as for mats.Node.
func (n *Node) Stop(ctx context.Context) error {
	switch from := n.life.Advance(lifecycle.Draining); {
	case from == lifecycle.Stopped:
		return nil
	case from >= lifecycle.Draining:
		select {
		case <-n.Stopped():
			return nil
		case <-ctx.Done():
			return fmt.Errorf("mats: stop %s: %w", n.config.App, ctx.Err())
		}
	case from > lifecycle.Created:
		<-n.started // This is brief, since Draining has cancelled the start.
	}
	defer n.life.Advance(lifecycle.Stopped)

	for _, h := range n.hosted.all() {
		h.pool.Close()
	}
	finished := relay.Wait(ctx, &n.life.Workers)
	n.life.Advance(lifecycle.Closing)
	finished = finished && relay.Wait(ctx, &n.life.Senders)
	n.life.Advance(lifecycle.Disconnecting)

	if !finished { // Abandoned stages only have to roll back, and then no longer use the relay.
		rollback, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		relay.Wait(rollback, &n.life.Workers)
	}
	if c := n.connection.Load(); c != nil {
		n.disconnect(ctx, c)
	}
	if !finished {
		return fmt.Errorf("mats: stop %s: abandoned running work: %w", n.config.App, ctx.Err())
	}
	return nil
}
