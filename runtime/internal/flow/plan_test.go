package flow

import (
	"slices"
	"testing"

	"github.com/google/uuid"
)

var (
	persistent    = Received{}
	nonPersistent = Received{ComesOnce: true}
	forWait       = Received{ForWait: true}
)

// everySent lists each kind of message that can be sent, with its path from a stage that
// has an inbox and from one that has none. A non-persistent message never has blobs.
var everySent = []struct {
	sent                     Sent
	exactlyOnce, atLeastOnce Path
}{
	{Sent{}, ThroughOutbox, UntilConfirmed},
	{Sent{NonPersistent: true}, BestEffort, UntilConfirmed},
	{Sent{PendingBlobs: true}, ThroughOutbox, ThroughOutbox},
	{Sent{Timer: true}, AsTimer, AsTimer},
	{Sent{Timer: true, NonPersistent: true}, AsTimer, AsTimer},
	{Sent{Timer: true, PendingBlobs: true}, AsTimer, AsTimer},
	{Sent{Enqueued: true, Timer: true}, AlreadyEnqueued, AlreadyEnqueued},
	{Sent{Enqueued: true, Timer: true, NonPersistent: true}, AlreadyEnqueued, AlreadyEnqueued},
	{Sent{Enqueued: true, Timer: true, PendingBlobs: true}, AlreadyEnqueued, AlreadyEnqueued},
}

func TestPlanInEveryMode(t *testing.T) {
	type inbox int
	const (
		never inbox = iota
		ifItWrites
		always
	)
	for _, mode := range []struct {
		name        string
		atLeastOnce bool
		received    []Received
		exactlyOnce bool
		inbox       inbox
	}{
		{"Transact", false, nil, true, never},
		{"a retry or a dead letter", true, nil, false, never},
		{"a plain message", false, []Received{persistent}, true, always},
		{"a non-persistent message", false, []Received{nonPersistent}, true, ifItWrites},
		{"an answer for a wait", false, []Received{forWait}, true, always},
		{"a non-persistent answer for a wait", false, []Received{{ForWait: true, ComesOnce: true}}, true, ifItWrites},
		{"a batch of non-persistent messages", false, []Received{nonPersistent, nonPersistent}, true, ifItWrites},
		{"a batch of both kinds", false, []Received{nonPersistent, persistent}, true, always},
		{"AtLeastOnce", true, []Received{persistent}, false, never},
		{"AtLeastOnce and non-persistent", true, []Received{nonPersistent}, false, never},
		{"AtLeastOnce and for a wait", true, []Received{forWait}, true, always},
		{"AtLeastOnce, non-persistent and for a wait", true, []Received{{ForWait: true, ComesOnce: true}}, true, ifItWrites},
		{"AtLeastOnce in a batch with one for a wait", true, []Received{persistent, forWait}, true, always},
	} {
		t.Run(mode.name, func(t *testing.T) {
			for subset := range 1 << len(everySent) {
				for _, usedSQL := range []bool{false, true} {
					tx := Transaction{AtLeastOnce: mode.atLeastOnce, UsedSQL: usedSQL, Received: mode.received}
					want := CommitPlan{AckAfter: UntilConfirmed}
					for i, kind := range everySent {
						if subset&(1<<i) == 0 {
							continue
						}
						path := kind.atLeastOnce
						if mode.exactlyOnce {
							path = kind.exactlyOnce
						}
						tx.Sent, want.Paths = append(tx.Sent, kind.sent), append(want.Paths, path)
					}
					if mode.exactlyOnce {
						want.AckAfter = ThroughOutbox
					}
					writes := usedSQL || slices.Contains(want.Paths, AsTimer) || slices.Contains(want.Paths, ThroughOutbox)
					want.Inbox = mode.inbox == always || mode.inbox == ifItWrites && writes
					if got := Plan(tx); got.Inbox != want.Inbox || got.AckAfter != want.AckAfter || !slices.Equal(got.Paths, want.Paths) {
						t.Fatalf("Plan(%+v) = %+v, want %+v", tx, got, want)
					}
				}
			}
		})
	}
}

func TestOnlyAFreshNonPersistentMessageComesOnce(t *testing.T) {
	for _, c := range []struct {
		expiresAt        int64
		repeats, retried bool
		want             bool
	}{
		{0, false, false, false},
		{0, false, true, false},
		{1, false, false, true},
		{1, true, false, false},
		{1, false, true, false},
		{1, true, true, false},
	} {
		e := Envelope{Repeats: c.repeats}
		e.Flow.ExpiresAt = c.expiresAt
		if got := e.Received(c.retried); got != (Received{ComesOnce: c.want}) {
			t.Errorf("%+v: got %+v", c, got)
		}
		if e.Return.Wait = uuid.New(); !e.Received(c.retried).ForWait {
			t.Errorf("%+v: a message with a wait is not for one", c)
		}
	}
}

func TestOrderedRequestMakesACommitExactlyOnce(t *testing.T) {
	plan := Plan(Transaction{AtLeastOnce: true, Received: []Received{persistent}, Sent: []Sent{{}, {Ordered: true}}})
	if !plan.Inbox || plan.AckAfter != ThroughOutbox || !slices.Equal(plan.Paths, []Path{ThroughOutbox, ThroughOutbox}) {
		t.Errorf("the plan is %+v", plan)
	}
}
