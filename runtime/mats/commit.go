package mats

import (
	"context"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// A transaction is a store's, if the node has one, with all that hangs on it.
type transaction struct {
	node *Node
	sql  driver.Tx
	// used says that sql may have been written to.
	used bool
	// shared says that it serves several messages.
	shared bool
	keys   []driver.InboxKey
	out    []outbound
	// consumed are the attachments of the messages that the commit disposes of.
	consumed []flow.Attachment
	// replies are the messages to waits among keys.
	replies []attach.Reply
}

func (n *Node) begin(notBefore time.Time) *transaction {
	t := &transaction{node: n}
	if n.store != nil {
		t.sql = n.store.Begin(notBefore)
	}
	return t
}

func (t *transaction) rollback() {
	if t.sql != nil {
		t.sql.Rollback()
	}
	t.node.discard(t.out...)
}

// use runs the runtime's own statements in the transaction.
func (t *transaction) use(work func(context.Context, driver.Querier) error) error {
	// Long enough to wait for a lock that a stage holds.
	ctx, cancel := driver.WithTimeLimit(t.node.alive, defaultHosting.timeLimit+relay.StoreTimeout)
	defer cancel()
	t.used = true
	loan := t.sql.Lend(ctx)
	err := work(ctx, loan)
	if spoiled := loan.End(); err == nil || isTransient(spoiled) {
		return spoiled
	}
	return err
}

// receipt is what a commit does about the messages that caused it.
type receipt struct {
	// unrecorded keeps no inbox keys, and leaves it to the broker to keep what is sent.
	unrecorded bool
	// dispensable says that the messages need no record unless they had an effect.
	dispensable bool
	// more says that another transaction is about to begin.
	more bool
	// settled is called once all that was sent is certain to arrive. Waiting for
	// the broker first is what holds a fast stage to the broker's pace.
	settled func()
}

// commit is the only commit path. It never waits for the broker.
func (t *transaction) commit(r receipt) error {
	n := t.node
	blobs, err := t.recordBlobs()
	if err != nil {
		t.rollback()
		return err
	}
	now := n.clock.Now()
	var rows, timers []driver.OutboxRow
	var unrecorded []driver.Message
	for _, out := range t.out {
		switch {
		case out.stored:
		case !out.due.IsZero():
			timers = append(timers, n.outboxRow(out, out.due))
		case r.unrecorded && !n.keeper.NeedsRecord(out.blobs):
			unrecorded = append(unrecorded, out.Message)
		case !out.dispensable:
			rows = append(rows, n.outboxRow(out, now.Add(relay.Grace)))
		}
	}
	changes := driver.Changes{At: now, Outbox: append(slices.Clip(rows), timers...)}
	if !r.unrecorded && (!r.dispensable || t.used || len(changes.Outbox) > 0) {
		changes.Inbox = t.keys
	}
	n.keeper.Plan(&blobs, &changes)
	if err := t.commitSQL(changes, r.more); err != nil {
		// Nothing is published from memory, even if the commit may have taken
		// effect. If the rows are there, the sweeper finds them.
		if !mayHaveCommitted(err) {
			n.discard(t.out...)
		}
		return err
	}

	settle := func() { n.keeper.Finish(blobs, r.settled) }
	if r.unrecorded {
		n.relay.Dispatch(rows, func() {})
		n.relay.Deliver(unrecorded, settle)
	} else {
		for _, out := range t.out {
			if out.dispensable && out.due.IsZero() {
				n.relay.Cast(out.Message)
			}
		}
		n.relay.Dispatch(rows, settle)
	}
	for _, out := range t.out {
		if !out.due.IsZero() {
			n.relay.WakeAt(out.due)
		}
	}
	return nil
}

func (t *transaction) commitSQL(changes driver.Changes, more bool) error {
	if t.sql == nil {
		return nil
	}
	ctx, cancel := driver.WithTimeLimit(t.node.alive, relay.StoreTimeout)
	defer cancel()
	return t.sql.Commit(ctx, changes, more)
}
