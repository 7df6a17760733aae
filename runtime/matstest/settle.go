package matstest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// Settle waits until nothing more can happen without the test or the clock: every
// message is handled, and every timer that is due has fired. It does not move the
// clock. It ends the test if a message waits for an endpoint that nobody hosts,
// or if the fabric is still busy when its [Patience] runs out.
func (f *Fabric) Settle() {
	f.t.Helper()
	f.Start()
	f.check(f.settle())
}

// Now returns the time on the fabric's clock.
func (f *Fabric) Now() time.Time { return f.clock.Now() }

// Advance moves the clock on by d. It stops at each timer, timeout, scheduled
// tick and delayed retry on the way, in order, and settles there.
func (f *Fabric) Advance(d time.Duration) {
	f.t.Helper()
	if d < 0 {
		f.t.Fatalf("matstest: Advance(%v): the clock does not go back", d)
	}
	f.Settle()
	for end := f.Now().Add(d); f.Now().Before(end); f.Settle() {
		f.clock.stepTowards(end)
	}
}

func (f *Fabric) settle() error {
	ctx, cancel := f.patiently()
	defer cancel()
	for {
		before, err := f.broker.awaitIdle(ctx)
		if err != nil {
			return fmt.Errorf("not settled after %v: %w", f.patience, err)
		}
		f.clock.ringDue()
		for app, s := range f.stores {
			if err := s.outbox.Flush(ctx); err != nil {
				return fmt.Errorf("the outbox of %s: %w", app, err)
			}
		}
		switch working := f.working(); {
		case working && ctx.Err() != nil:
			return fmt.Errorf("not settled after %v: a stage hangs", f.patience)
		case working:
			time.Sleep(time.Millisecond)
		case !isClosed(before):
			return f.broker.checkHosted()
		}
	}
}

// working reports whether a worker has a message. Its stage may have stopped fetching
// until it is done, which the broker cannot tell from a pause.
func (f *Fabric) working() bool {
	for _, node := range f.nodes[:f.started] {
		for _, stage := range node.Describe().Stages {
			if stage.Busy > 0 && !stage.Paused {
				return true
			}
		}
	}
	return false
}

// awaitIdle returns a channel that closes at the next sign of life.
func (b *broker) awaitIdle(ctx context.Context) (<-chan struct{}, error) {
	for {
		b.mu.Lock()
		changed := b.changed
		busy := b.backlog(true)
		b.mu.Unlock()
		switch {
		case len(busy) == 0:
			return changed, nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("a stage hangs, or a flow never ends; still busy: %s", strings.Join(busy, ", "))
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (b *broker) checkHosted() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if stranded := b.backlog(false); len(stranded) > 0 {
		return fmt.Errorf("nobody hosts %s: host it on a node, or stand in for it with Fake or FakeTerminator", strings.Join(stranded, ", "))
	}
	return nil
}

// backlog describes the queues that have messages, and either have consumers or
// wait for one. It needs b.mu.
func (b *broker) backlog(consumed bool) (queues []string) {
	for q, n := range b.unacked {
		running := b.consumers[q] > 0
		if consumed && running || !consumed && !running && q.Kind != driver.Private && !b.stopped[q] {
			queues = append(queues, fmt.Sprintf("%s (%d waiting)", flow.QueueOwner(q.Name), n))
		}
	}
	slices.Sort(queues)
	return queues
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
