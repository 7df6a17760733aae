package txn_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

var key = driver.InboxKey{Stage: "stage", MessageID: uuid.New()}

func TestEachPathOfACommit(t *testing.T) {
	nonPersistent := flow.Initiation{TimeToLive: 60_000}
	for name, c := range map[string]struct {
		atLeastOnce, usesSQL bool
		received             flow.Received
		sent                 flow.Initiation
		// unconfirmed are the effects while the broker has yet to confirm.
		unconfirmed    effects
		waitsForBroker bool
	}{
		"exactly once":  {unconfirmed: effects{inbox: 1, outbox: 1, published: 1}, waitsForBroker: true},
		"at least once": {atLeastOnce: true, unconfirmed: effects{published: 1}, waitsForBroker: true},
		"at least once, for a wait": {
			atLeastOnce: true, received: flow.Received{ForWait: true},
			unconfirmed: effects{inbox: 1, outbox: 1, published: 1}, waitsForBroker: true,
		},
		"timer":                   {sent: flow.Initiation{After: 60_000}, unconfirmed: effects{inbox: 1, outbox: 1}},
		"non-persistent":          {received: flow.Received{ComesOnce: true}, sent: nonPersistent, unconfirmed: effects{published: 1}},
		"non-persistent with SQL": {usesSQL: true, received: flow.Received{ComesOnce: true}, sent: nonPersistent, unconfirmed: effects{notes: 1, inbox: 1, published: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				tx := r.Begin(time.Time{})
				ctx, unit := tx.Open(r.Context(), nil)
				if c.usesSQL {
					r.check(note(ctx, unit.SQL()))
				}
				r.check(unit.Close())
				r.send(tx, c.sent)
				tx.Handled(key, c.received)
				r.want(0, effects{})

				var acks atomic.Int32
				r.check(tx.Commit(txn.Options{AtLeastOnce: c.atLeastOnce, Ack: func() { acks.Add(1) }}))
				r.want(0, c.unconfirmed)
				if waits := acks.Load() == 0; waits != c.waitsForBroker {
					r.Errorf("the acknowledgement waits for the broker: %t", waits)
				}
				r.want(2*time.Minute, effects{notes: c.unconfirmed.notes, inbox: c.unconfirmed.inbox, published: 1})
				if acks.Load() != 1 {
					r.Errorf("got %d acknowledgements", acks.Load())
				}
			})
		})
	}
}

// commitAll writes a note, handles a message and sends one with a blob.
func (r *rig) commitAll() (committed bool, err error) {
	tx := r.Begin(time.Time{})
	defer tx.Rollback()
	r.check(tx.Use(note))
	r.send(tx, withBlob())
	tx.Handled(key, flow.Received{})
	tx.OnCommit(func() { committed = true })
	err = tx.Commit(txn.Options{Ack: func() {
		if !committed {
			r.Error("a commit that failed was acknowledged")
		}
	}})
	return committed, err
}

func TestACommitInDoubtLeavesItsMessagesToTheSweeper(t *testing.T) {
	withRig(t, func(r *rig) {
		r.store.commitErr = driver.ErrUnavailable
		if committed, err := r.commitAll(); committed || !errors.Is(err, driver.ErrUnavailable) {
			r.Fatalf("got %t, %v", committed, err)
		}
		r.want(0, effects{notes: 1, inbox: 1, outbox: 1})
		r.want(5*time.Minute, effects{notes: 1, inbox: 1, published: 1})
	})
}

func TestARepeatHasNoEffectAndDiscardsItsBlobOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		if committed, err := r.commitAll(); !committed || err != nil {
			r.Fatalf("the first commit gave %t, %v", committed, err)
		}
		if committed, err := r.commitAll(); committed || !errors.Is(err, driver.ErrDuplicate) {
			r.Fatalf("the repeat gave %t, %v", committed, err)
		}
		r.want(time.Minute, effects{notes: 1, inbox: 1, published: 1, released: 1})
	})
}

func TestRestartForgetsAllThatCameBefore(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := r.Begin(time.Time{})
		r.check(tx.Use(note))
		r.send(tx, withBlob())
		tx.Handled(key, flow.Received{})
		tx.Restart()
		r.check(tx.Use(note))
		r.check(tx.Commit(txn.Options{}))
		r.want(time.Minute, effects{notes: 1, released: 1})
	})
}

func TestAConsumedBlobIsReleasedOnlyByACommit(t *testing.T) {
	withRig(t, func(r *rig) {
		tx, attachments := r.Begin(time.Time{}), []flow.Attachment{{Name: "large", Blob: "key"}}
		tx.ReleaseBlobs(attachments)
		tx.Restart()
		r.want(time.Minute, effects{})
		tx.ReleaseBlobs(attachments)
		tx.Handled(key, flow.Received{})
		r.check(tx.Commit(txn.Options{}))
		r.want(time.Minute, effects{inbox: 1, released: 1})
	})
}

func TestAnEnqueuedMessageIsInsertedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := r.Begin(time.Time{})
		r.check(tx.Use(func(ctx context.Context, q driver.Querier) error {
			m, err := r.Enqueue(ctx, q, r.outgoing(flow.Initiation{}))
			tx.Add(m)
			return err
		}))
		r.check(tx.Commit(txn.Options{}))
		r.want(time.Minute, effects{published: 1})
	})
}

func TestHandledReturnsOnlyItsOwnMessages(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := r.Begin(time.Time{})
		defer tx.Rollback()
		for _, sends := range []int{2, 0, 1} {
			for range sends {
				r.send(tx, flow.Initiation{})
			}
			if got := len(tx.Handled(key, flow.Received{})); got != sends {
				r.Errorf("got %d messages, want %d", got, sends)
			}
		}
	})
}

func TestTheTimeLimitLeavesOutTheWaitForAConnection(t *testing.T) {
	withRig(t, func(r *rig) {
		other := r.Begin(time.Time{})
		r.check(other.Use(note)) // SQLite has one writer.
		time.AfterFunc(5*time.Second, other.Rollback)

		began, tx := time.Now(), r.Begin(time.Time{})
		defer tx.Rollback()
		ctx, cancel := tx.WithTimeLimit(r.Context(), time.Second)
		defer cancel()
		r.check(tx.Use(note))
		<-ctx.Done()
		if took := time.Since(began).Round(time.Second); took != 6*time.Second || !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			r.Errorf("the context ended after %v with %v", took, context.Cause(ctx))
		}
	})
}
