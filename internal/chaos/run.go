package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/matsgen/matsgen/internal/chaos/checker"
)

// run does one whole run. An error means that it came to no verdict.
func run(ctx context.Context, o options, logs string, out io.Writer) (*report, error) {
	// A replica that ends unasked aborts the load, but not the check.
	loadCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	w := &world{out: out, abort: abort, broker: o.broker}
	defer w.close()
	if err := w.start(loadCtx, o, logs); err != nil {
		return nil, err
	}

	r := &report{faults: map[string]int{}}
	r.note(w.exercise(loadCtx, o, r))
	r.probe, _ = w.probe.state()
	r.note(r.probe.err())
	w.closeClients()
	r.load = time.Since(w.began)
	if loadCtx.Err() == nil {
		r.note(w.drain(loadCtx))
	}
	r.drain = time.Since(w.began) - r.load
	for _, replica := range w.replicas {
		r.note(replica.terminate())
	}

	var books checker.Books
	for service, db := range w.databases {
		r.note(leftovers(ctx, service, db))
		if err := books.Add(ctx, db); err != nil {
			return nil, fmt.Errorf("read the business tables: %w; other problems: %q", err, r.problems)
		}
	}
	r.audit(books)
	var err error
	_, r.dead, err = countMessages(ctx, w.broker)
	r.note(err)
	r.charged, err = w.attempts.read()
	r.note(err)
	return r, nil
}

// exercise runs the probe, the operations and the faults side by side while the
// load lasts, and counts them in r.
func (w *world) exercise(ctx context.Context, o options, r *report) (err error) {
	operator := &operator{operations: o.operations, gap: o.gap, done: map[string]int{}, watched: map[string]bool{}}
	lasting, stop := context.WithCancel(ctx)
	var beside sync.WaitGroup
	beside.Go(func() { w.probe.run(lasting) })
	beside.Go(func() {
		if err := operator.run(ctx, lasting, w, o.seed); err != nil {
			w.abort(err)
		}
	})
	if o.steady {
		err = w.probe.watch(func() error { return w.watchGrowth(ctx, o) })
	} else {
		err = w.alternate(ctx, o, operator, r.faults)
	}
	stop()
	beside.Wait()
	r.operations, _ = operator.progress()
	return cmp.Or(context.Cause(ctx), err)
}

// waitLimit bounds the wait for something that takes seconds on an idle machine.
const waitLimit = 2 * time.Minute

var errNotYet = errors.New("not yet")

// await polls until try succeeds.
func await(ctx context.Context, what string, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	last := errNotYet
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for %s: %w (%w)", what, err, last)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
