package txn

import (
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// Options adjust a commit.
type Options struct {
	// AtLeastOnce leaves it to the broker to keep what is sent, and asks for no inbox keys. A
	// message for a wait overrides it; see [flow.Plan].
	AtLeastOnce bool
	// More says that another transaction is about to begin.
	More bool
	// BeginNext, if set, may be called to have that one begin before this one has committed.
	BeginNext func()
	// Ack, if set, is called once all that was sent is certain to arrive. It must not block.
	// Waiting for the broker first is what holds a fast stage to the broker's pace.
	Ack func()
}

// Commit ends the transaction, and has its messages published. Every stage, retry, dead
// letter and Transact commits here. It never waits for the broker.
func (t *Tx) Commit(options Options) error {
	defer t.Rollback()
	if err := t.recordBlobs(); err != nil {
		return err
	}

	plan := t.plan(options)
	changes, rows := t.changes(plan)
	t.planBlobs(&changes)

	ctx, cancel := driver.WithTimeLimit(t.manager.Life.Until(lifecycle.Disconnecting), outage.StoreTimeout)
	defer cancel()
	t.ended = true
	t.sql.Overlap(options.BeginNext)
	if err := t.sql.Commit(ctx, changes, options.More); err != nil {
		// Nothing is published from memory, even if the commit may have taken effect. If
		// the rows are there, the sweeper finds them.
		if !fault.MayHaveCommitted(err) {
			t.manager.discard(t.sent...)
		}
		return err
	}

	for _, f := range t.onCommit {
		f()
	}
	ack := options.Ack
	if ack == nil {
		ack = func() {}
	}
	t.relay(plan, rows, t.finishBlobs(ack))
	return nil
}

func (t *Tx) plan(options Options) flow.CommitPlan {
	sent := make([]flow.Sent, len(t.sent))
	for i, m := range t.sent {
		sent[i] = flow.Sent{
			Enqueued: m.enqueued, Timer: !m.Due.IsZero(), NonPersistent: m.nonPersistent,
			PendingBlobs: len(m.blobs) > 0 && t.manager.Blobs.NeedsRecord(m.blobs), Ordered: m.ordered,
		}
	}
	return flow.Plan(flow.Transaction{AtLeastOnce: options.AtLeastOnce, UsedSQL: t.used, Received: t.received, Sent: sent})
}

// changes returns what the commit writes, and those of its rows that are published at once.
func (t *Tx) changes(plan flow.CommitPlan) (changes driver.Changes, rows []driver.OutboxRow) {
	changes.At = t.manager.Clock.Now()
	if plan.Inbox {
		changes.Inbox = t.keys
	}
	var timers []driver.OutboxRow
	for i, m := range t.sent {
		switch plan.Paths[i] {
		case flow.ThroughOutbox:
			rows = append(rows, t.manager.outboxRow(m, changes.At.Add(relay.Grace)))
		case flow.AsTimer:
			timers = append(timers, t.manager.outboxRow(m, m.Due))
		}
	}
	changes.Outbox = append(slices.Clip(rows), timers...)
	return changes, rows
}

// relay starts each committed message on its path.
func (t *Tx) relay(plan flow.CommitPlan, rows []driver.OutboxRow, ack func()) {
	r := t.manager.Relay
	var unrecorded []driver.Message
	for i, m := range t.sent {
		switch plan.Paths[i] {
		case flow.AlreadyEnqueued, flow.AsTimer:
			r.WakeAt(m.Due)
		case flow.UntilConfirmed:
			unrecorded = append(unrecorded, m.Message)
		case flow.BestEffort:
			r.PublishAndForget(m.Message)
		}
	}
	if plan.AckAfter == flow.ThroughOutbox {
		r.Dispatch(rows, ack)
	} else {
		r.Dispatch(rows, func() {})
		r.Deliver(unrecorded, ack)
	}
}
