package mats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

const (
	// runGrace is how long Run lets running stages finish.
	runGrace = 25 * time.Second
	// farewell is how long Stop waits for a broker in trouble. Giving up loses nothing.
	farewell = 2 * time.Second
	// startPatience lets `go node.Run(ctx)` be followed at once by a send.
	startPatience = 2 * time.Second
)

// Run starts the node, waits for ctx to end, and then stops the node, giving
// running stages 25 seconds to finish. It also returns after a call of Stop.
func (n *Node) Run(ctx context.Context) error {
	if err := n.Start(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-n.stopped:
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runGrace)
	defer cancel()
	return n.Stop(ctx)
}

// Start creates or upgrades the runtime's tables, declares the queues, and
// returns once every hosted stage is receiving. It reports all hosting mistakes
// together. It waits for a broker or database that is away until ctx ends, and
// ctx bounds nothing else. If starting fails, the node is stopped.
func (n *Node) Start(ctx context.Context) error {
	n.mu.Lock()
	if isClosed(n.starting) || n.intake.Err() != nil {
		n.mu.Unlock()
		return errors.New("mats: a node starts only once")
	}
	close(n.starting)
	err := errors.Join(n.mistakes...)
	n.startup.Add(1)
	n.mu.Unlock()

	if err == nil {
		err = n.start(ctx)
	}
	n.startup.Done()
	if err != nil {
		_ = n.Stop(ctx) // the cause matters more than a hurried clean-up
		return fmt.Errorf("mats: start %s: %w", n.app, err)
	}
	n.logger.Debug("node started", "stages", len(n.stages))
	return nil
}

func (n *Node) start(ctx context.Context) error {
	ctx, cancel := outage.Until(ctx, n.intake)
	defer cancel()

	// Side by side, so that an absent database does not hide wrong broker
	// credentials, or the other way round.
	links, linkCtx := errgroup.WithContext(ctx)
	links.Go(func() error { return n.migrate(linkCtx) })
	links.Go(func() error {
		conn, err := n.broker.Connect(linkCtx, driver.Client{Name: n.app, Prefix: n.prefix, Logger: n.logger})
		if err == nil {
			n.conn = conn
		}
		return err
	})
	if err := links.Wait(); err != nil {
		return err
	}
	if err := n.joinSystem(ctx); err != nil {
		return err
	}
	blobs, err := n.blobConfig(ctx)
	if err != nil {
		return err
	}
	n.relay = relay.Start(relay.Config{
		Conn: n.conn, Store: n.store, Database: n.database, Fabric: n.prefix, Logger: n.logger, Clock: n.clock, Blobs: attach.Pruner(blobs),
	})
	n.keeper = attach.New(blobs, n.relay)
	n.crashes = n.newCrashDetector()
	close(n.linked)

	if err := n.keepPauses(ctx); err != nil {
		return err
	}
	queues, queueCtx := errgroup.WithContext(ctx)
	queues.Go(func() error { return n.declareFailurePaths(queueCtx) })
	for _, stage := range n.stages {
		queues.Go(func() error { return stage.pool.Open(queueCtx, n.conn) })
		if schedule := stage.handler.schedule; schedule != nil {
			queues.Go(func() error { return schedule.start(queueCtx) })
		}
	}
	queues.Go(func() error { return n.keeper.Consume(queueCtx, n.intake, &n.workers, n.conn) })
	queues.Go(func() error { return n.listenForCommands(queueCtx) })
	for _, l := range n.listeners {
		queues.Go(func() error { return n.startListener(queueCtx, l) })
	}
	if err := queues.Wait(); err != nil {
		return err
	}
	if err := n.awaitPauses(ctx); err != nil { // one may have come before the node could hear it
		return err
	}
	for _, stage := range n.stages {
		stage.pool.Start(n.intake, &n.workers)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.receiving = true
	return nil
}

func (n *Node) migrate(ctx context.Context) error {
	if n.store == nil {
		return nil
	}
	return n.retryStore(ctx, n.store.Migrate)
}

// declareFailurePaths makes sure now that retries and dead letters will work.
func (n *Node) declareFailurePaths(ctx context.Context) error {
	var queues []driver.Queue
	var delays []time.Duration
	known := map[time.Duration]bool{}
	for endpoint := range n.endpoints {
		queues = append(queues, driver.Queue{Name: flow.DeadLetterQueue(endpoint)})
	}
	for _, stage := range n.stages {
		for _, delay := range stage.retry.delays() {
			if !known[delay] && n.store == nil { // otherwise retries wait in the outbox
				known[delay] = true
				delays = append(delays, delay)
			}
		}
	}
	return n.conn.Declare(ctx, queues, delays)
}

// Stop takes no more messages, and waits for running stages to commit and for
// their messages to be published. If the broker is in trouble, it leaves those to
// the sweeper of another node after two seconds. If ctx ends first, it rolls the
// stages back and returns ctx's error; they run again later, at no cost in
// attempts. Calls that still wait for a reply fail with [ErrNotRunning], and those
// of listeners and AfterCommit functions do so at once.
func (n *Node) Stop(ctx context.Context) error {
	n.mu.Lock()
	first := n.intake.Err() == nil
	n.intake.end()
	n.mu.Unlock()
	if isClosed(n.stopped) {
		return nil
	}
	if !first {
		select {
		case <-n.stopped:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("mats: stop %s: %w", n.app, ctx.Err())
		}
	}
	defer close(n.stopped)

	n.startup.Wait() // brief: the end of intake has cancelled it
	for _, stage := range n.stages {
		stage.cancel()
	}
	graceful := relay.Wait(ctx, &n.workers)
	n.mu.Lock()
	n.serving.end()
	n.mu.Unlock()
	graceful = graceful && relay.Wait(ctx, &n.initiations)
	n.alive.end()
	n.runners.close()

	if graceful {
		n.disconnect(ctx)
		return nil
	}
	// Abandoned stages only have to roll back, and then no longer use the relay.
	rollback, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	relay.Wait(rollback, &n.workers)
	n.disconnect(ctx)
	return fmt.Errorf("mats: stop %s: abandoned running work: %w", n.app, ctx.Err())
}

func (n *Node) disconnect(ctx context.Context) {
	if n.relay != nil {
		ctx, cancel := n.whileHealthy(ctx)
		defer cancel()
		n.relay.Stop(ctx)
	}
	if n.conn != nil {
		ctx, cancel := context.WithTimeout(ctx, farewell)
		defer cancel()
		if err := n.conn.Close(ctx); err != nil {
			n.logger.Debug("left the broker without a farewell", "error", err)
		}
	}
}

// whileHealthy returns a context that ends once the broker or the database is
// found in trouble. The first message to a new queue takes seconds even when all
// is well, and the last replica to stop has nobody to leave it to.
func (n *Node) whileHealthy(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, relay.StoreTimeout)
	go func() {
		defer cancel()
		for healthy := true; healthy; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(farewell):
				healthy = n.conn.Health() == nil && n.database.Err() == nil
			}
		}
	}()
	return ctx, cancel
}

// admit registers the start of a flow from outside a stage, which Stop waits
// for. The caller must call n.initiations.Done.
func (n *Node) admit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !isClosed(n.linked) {
		if err := n.awaitLinks(ctx); err != nil {
			return err
		}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if n.serving.Err() != nil {
		return ErrNotRunning
	}
	n.initiations.Add(1)
	return nil
}

func (n *Node) awaitLinks(ctx context.Context) error {
	patience := time.After(startPatience)
	for {
		select {
		case <-n.linked:
			return nil
		case <-n.serving.Done():
			return ErrNotRunning
		case <-ctx.Done():
			return fmt.Errorf("%w yet: %w", ErrNotRunning, ctx.Err())
		case <-patience:
			if !isClosed(n.starting) {
				return fmt.Errorf("%w: call Start or Run first", ErrNotRunning)
			}
		}
	}
}
