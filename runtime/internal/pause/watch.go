package pause

import (
	"context"
	"fmt"
	"time"
)

const (
	// pollInterval is how long a replica that missed a command may go on without it.
	pollInterval = 2 * time.Second
	// recordTimeout keeps a command that waits for the database from holding up later ones.
	recordTimeout = 10 * time.Second
)

// Watch calls Sync at intervals until ctx ends, and hands each result to report.
func (k *Keeper) Watch(ctx context.Context, report func(error)) {
	for {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
		if err := k.Sync(ctx); ctx.Err() == nil {
			report(err)
		}
	}
}

// Run applies a command, and waits a while for it to be recorded.
func (k *Keeper) Run(ctx context.Context, c Command) error {
	k.Hear(c)
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := k.Sync(ctx); err != nil {
		return fmt.Errorf("done on this replica, which goes on trying to record it for those that start later: %w", err)
	}
	return nil
}
