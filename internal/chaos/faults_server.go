package main

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/internal/chaos/workload"
	"github.com/matsgen/matsgen/runtime/driver"
)

// killDatabase relies on Restart, which begins with SIGKILL. So do the brokers' faults.
func (w *world) killDatabase(ctx context.Context, _ time.Duration) error {
	return w.postgres.Restart(ctx)
}

// purge is sabotage. It stops a service until its queue holds half the window,
// so that what it throws away cannot be only spare copies.
func (w *world) purge(ctx context.Context, _ time.Duration) error {
	const service, queue = workload.Clearing, "Clearing.clear"
	queues, err := inspect(w.broker)
	if err != nil {
		return err
	}
	var stopped []*replica
	for _, r := range w.replicas {
		if r.config.Service == service || r.config.Guest == service {
			r.afflicted.Lock()
			defer r.afflicted.Unlock()
			r.kill()
			stopped = append(stopped, r)
		}
	}
	err = await(ctx, "a backlog to purge", waitLimit, func(ctx context.Context) error {
		reader, err := queues.Open(ctx, queue)
		if err != nil {
			return err
		}
		if reader.Len() < workload.Window/2 {
			return errors.Join(errNotYet, reader.Close(ctx))
		}
		w.logf("purging %d messages from %s", reader.Len(), queue)
		return errors.Join(removeAll(ctx, reader), reader.Close(ctx))
	})
	for _, r := range stopped {
		if err == nil {
			err = r.start()
		}
	}
	return err
}

func removeAll(ctx context.Context, reader driver.Reader) error {
	for {
		messages, err := reader.Next(ctx, workload.Window)
		if err != nil || len(messages) == 0 {
			return err
		}
		indexes := make([]int, len(messages))
		for i := range indexes {
			indexes[i] = i
		}
		if err := reader.Remove(ctx, indexes); err != nil {
			return err
		}
	}
}
