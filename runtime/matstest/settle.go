package matstest

import (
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

// settle goes on until the alarms and the outboxes of an idle fabric have set nothing off.
func (f *Fabric) settle() error {
	ctx, cancel := f.patiently()
	defer cancel()
	for flushedAt := -1; ; {
		working := f.working() // first, since a stage that ends meanwhile shows in the updates
		updates, busy, stranded := f.broker.backlog()
		busy = append(busy, working...)
		switch {
		case len(busy) > 0 && ctx.Err() != nil:
			return fmt.Errorf("not settled after %v: a stage hangs, or a flow never ends; still busy: %s", f.patience, strings.Join(busy, ", "))
		case len(busy) > 0:
			time.Sleep(time.Millisecond)
		case updates != flushedAt:
			flushedAt = updates
			f.clock.ringDue()
			for app, s := range f.stores {
				if err := s.outbox.Flush(ctx); err != nil {
					return fmt.Errorf("the outbox of %s: %w", app, err)
				}
			}
		case len(stranded) > 0:
			return fmt.Errorf("nobody hosts %s: host it on a node, or stand in for it with Fake or FakeTerminator", strings.Join(stranded, ", "))
		default:
			return nil
		}
	}
}

// working returns the stages whose workers have messages. Such a stage may have stopped
// fetching until they are done, which the broker cannot tell from a pause.
func (f *Fabric) working() (stages []string) {
	for _, node := range f.nodes[:f.started] {
		for _, stage := range node.Describe().Stages {
			if stage.Busy > 0 && !stage.Paused {
				stages = append(stages, stage.ID)
			}
		}
	}
	return stages
}

// backlog describes the queues that have messages: those that have consumers, and those
// that have never had one.
func (b *broker) backlog() (updates int, busy, stranded []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for q, n := range b.unacked {
		text := fmt.Sprintf("%s (%d waiting)", flow.QueueOwner(q.Name), n)
		if consumers, hosted := b.fetching[q]; consumers > 0 {
			busy = append(busy, text)
		} else if !hosted && q.Kind != driver.Private {
			stranded = append(stranded, text)
		}
	}
	slices.Sort(busy)
	slices.Sort(stranded)
	return b.updates, busy, stranded
}
