package flow

import "slices"

// A Transaction is what [Plan] needs to know of one that is about to commit.
type Transaction struct {
	// AtLeastOnce says that its stage is hosted without an inbox.
	AtLeastOnce bool
	// UsedSQL says that the stage or the runtime may have written in it.
	UsedSQL  bool
	Received []Received
	Sent     []Sent
}

// Received describes a message that a transaction has handled.
type Received struct {
	// ForWait says that it is an answer or a timer for a parked flow.
	ForWait bool
	// ComesOnce says that it is non-persistent, and that no second copy can follow.
	ComesOnce bool
}

// Received describes e. A message that has waited for a retry can come twice, since the
// sweeper may publish it twice.
func (e *Envelope) Received(retried bool) Received {
	return Received{ForWait: e.IsForWait(), ComesOnce: e.Flow.ExpiresAt != 0 && !e.Repeats && !retried}
}

// Sent describes a message that a transaction sends.
type Sent struct {
	// Enqueued says that its outbox row has been inserted already.
	Enqueued bool
	// Timer says that it is due later.
	Timer         bool
	NonPersistent bool
	// PendingBlobs says that it has blobs, which are deleted unless the commit records them.
	PendingBlobs bool
	// Ordered says that the next request with its key will wait for it.
	Ordered bool
}

// A Path is how a message gets from a commit to the broker.
type Path int

const (
	// AlreadyEnqueued leaves the message to the sweeper.
	AlreadyEnqueued Path = iota
	// AsTimer inserts an outbox row, which the sweeper publishes when it is due.
	AsTimer
	// ThroughOutbox inserts an outbox row, publishes from memory, and deletes the row
	// when the broker confirms.
	ThroughOutbox
	// UntilConfirmed publishes from memory until the broker confirms. After a crash, the
	// incoming message comes again and makes it anew.
	UntilConfirmed
	// BestEffort publishes from memory, once.
	BestEffort
)

// A CommitPlan says what a commit records and publishes.
type CommitPlan struct {
	// Inbox says that a key is inserted for each message received.
	Inbox bool
	// Paths has an entry for each message sent.
	Paths []Path
	// AckAfter is the path whose messages the acknowledgement of those received waits for.
	AckAfter Path
}

// Plan is the exactly-once rule. A commit writes an inbox key for each message that it
// has handled, with two exceptions:
//
//   - The stage is hosted AtLeastOnce, and no message is for a wait. Another version of the
//     endpoint may have parked a flow, and a gather would count a repeated answer twice.
//     Nor may it send an ordered request, which must neither be lost nor sent anew.
//   - Every message is non-persistent and comes only once, and the commit writes nothing
//     else. Such a stage then needs no database at all.
func Plan(t Transaction) CommitPlan {
	exactlyOnce := !t.AtLeastOnce || slices.ContainsFunc(t.Received, func(r Received) bool { return r.ForWait }) ||
		slices.ContainsFunc(t.Sent, func(s Sent) bool { return s.Ordered })
	plan := CommitPlan{Paths: make([]Path, len(t.Sent)), AckAfter: UntilConfirmed}
	writes := t.UsedSQL
	for i, sent := range t.Sent {
		plan.Paths[i] = sent.path(exactlyOnce)
		writes = writes || plan.Paths[i].NeedsRow()
	}
	if exactlyOnce && len(t.Received) > 0 {
		plan.Inbox = writes || slices.ContainsFunc(t.Received, func(r Received) bool { return !r.ComesOnce })
	}
	if exactlyOnce {
		plan.AckAfter = ThroughOutbox
	}
	return plan
}

func (s Sent) path(exactlyOnce bool) Path {
	switch {
	case s.Enqueued:
		return AlreadyEnqueued
	case s.Timer:
		return AsTimer
	case s.PendingBlobs:
		return ThroughOutbox
	case !exactlyOnce:
		return UntilConfirmed
	case s.NonPersistent:
		return BestEffort
	}
	return ThroughOutbox
}

// NeedsRow reports whether the commit inserts an outbox row for a message on this path.
func (p Path) NeedsRow() bool { return p == AsTimer || p == ThroughOutbox }
