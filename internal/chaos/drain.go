package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/chaos/workload"
)

const (
	// drainLimit allows for three of RabbitMQ's attempts, three minutes apart, to
	// move a delayed message that fell due while its queue changed leader.
	drainLimit = 10 * time.Minute
	// giveUpAfter is how long all must be at rest before the flows that have not
	// finished are left to the checker. It outlasts the age of the broker's counts.
	giveUpAfter = 10 * time.Second
)

// drain ends the load and waits until no message is left anywhere, since even
// after the last flow's end a late copy could do harm.
func (w *world) drain(ctx context.Context) error {
	w.logf("draining")
	for _, r := range w.replicas {
		if _, err := fmt.Fprintln(r.process.stdin); err != nil {
			return fmt.Errorf("end the load of %s: %w", r.name, err)
		}
	}
	lastBusy, lastLogged := time.Now(), time.Now()
	return await(ctx, "the flows to drain", drainLimit, func(ctx context.Context) error {
		unfinished, err := w.atRest(ctx)
		if err != nil {
			lastBusy = time.Now()
			if time.Since(lastLogged) > 20*time.Second {
				lastLogged = lastBusy
				w.logf("still draining, with %d flows unfinished: %v", unfinished, err)
			}
			_ = sleep(ctx, 500*time.Millisecond) // looking is costly
			return err
		}
		if time.Since(lastBusy) >= giveUpAfter {
			return nil
		}
		if unfinished > 0 {
			return fmt.Errorf("%d flows have not finished", unfinished)
		}
		// A held resume may outlast every flow, with a timer that the broker has yet to count.
		return leftovers(ctx, workload.Bank, w.databases[workload.Bank])
	})
}

// atRest says with an error what is still going on.
func (w *world) atRest(ctx context.Context) (unfinished int, err error) {
	for _, r := range w.replicas {
		if s := r.process.status.Load(); s == nil || s.Loading || s.Trouble != "" {
			return 0, fmt.Errorf("%s is not at rest: %+v", r.name, s)
		}
	}
	unfinished, unsent, err := workload.Backlog(ctx, w.databases[workload.Teller])
	if err != nil {
		return 0, err
	}
	for service := range w.databases {
		rows, err := w.outbox(ctx, service)
		if err != nil {
			return 0, err
		}
		unsent += rows
	}
	if unsent > 0 {
		return unfinished, fmt.Errorf("%d messages have yet to be sent", unsent)
	}
	live, _, err := countMessages(ctx, w.broker)
	if err == nil && len(live) > 0 {
		err = fmt.Errorf("messages are in %v", live)
	}
	return unfinished, err
}

// leftovers fails if a database that is at rest still has a key or a wait. Only the runtime's
// own tables can show one that no flow has run into.
func leftovers(ctx context.Context, service string, db *sqlx.DB) error {
	var keys, waits, parts int
	err := db.QueryRowContext(ctx, `
		SELECT (SELECT count(*) FROM mats_keys), (SELECT count(*) FROM mats_waits), (SELECT count(*) FROM mats_wait_parts)`,
	).Scan(&keys, &waits, &parts)
	if err == nil && keys+waits+parts > 0 {
		err = fmt.Errorf("%s is left with %d keys, %d waits and %d answers to gathers", service, keys, waits, parts)
	}
	return err
}
