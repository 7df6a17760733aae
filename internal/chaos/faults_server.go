package main

import (
	"context"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/internal/testserver"
)

// killDatabase relies on Restart, which begins with SIGKILL. So does killBroker.
func (w *world) killDatabase(ctx context.Context) error { return w.postgres.Restart(ctx) }

func (w *world) killBroker(ctx context.Context) error {
	if len(w.broker.nodes) > 1 {
		return w.killLeader(ctx)
	}
	return w.broker.nodes[0].Restart(ctx)
}

// killLeader kills the node that leads the most stage queues, and keeps it down
// until the others lead them all.
func (w *world) killLeader(ctx context.Context) error {
	nodes := w.broker.nodes
	var led map[string]int
	var total int
	err := await(ctx, "the stage queues' leaders", waitLimit, func(ctx context.Context) (err error) {
		led, total, err = leaders(ctx, nodes[0])
		return err
	})
	if err != nil {
		return err
	}
	leader := slices.MaxFunc(nodes, func(a, b *testserver.RabbitServer) int { return led[a.Name()] - led[b.Name()] })
	if led[leader.Name()] == 0 {
		return fmt.Errorf("no node leads a stage queue: %v", led)
	}
	if err := leader.Kill(); err != nil {
		return err
	}
	w.logf("killed %s, the leader of %d of %d stage queues", leader.Name(), led[leader.Name()], total)

	survivor := nodes[(slices.Index(nodes, leader)+1)%len(nodes)]
	err = await(ctx, "new leaders", waitLimit, func(ctx context.Context) error {
		now, n, err := leaders(ctx, survivor)
		if err != nil {
			return err
		}
		if n < total || now[leader.Name()] > 0 {
			return fmt.Errorf("%d stage queues are led by %v", total, now)
		}
		w.logf("the leaders are now %v", now)
		return nil
	})
	if err != nil {
		return err
	}
	return leader.Restart(ctx)
}

// purge is sabotage. It stops a service until its queue holds half the window,
// so that what it throws away cannot be only spare copies.
func (w *world) purge(ctx context.Context) error {
	const service, name = workload.Clearing, "mats.Clearing.clear"
	var stopped []*replica
	for _, r := range w.replicas {
		if r.config.Service == service || r.config.Guest == service {
			r.afflicted.Lock()
			defer r.afflicted.Unlock()
			r.kill()
			stopped = append(stopped, r)
		}
	}
	err := w.broker.withChannel(func(channel *amqp.Channel) error {
		return await(ctx, "a backlog to purge", waitLimit, func(context.Context) error {
			n, err := ready(channel, name)
			if err != nil {
				return err
			}
			if n < workload.Window/2 {
				return errNotYet
			}
			n, err = channel.QueuePurge(name, false)
			w.logf("purged %d messages from %s", n, name)
			return err
		})
	})
	for _, r := range stopped {
		if err == nil {
			err = r.start()
		}
	}
	return err
}
