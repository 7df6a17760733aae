package relay

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

func TestInboxKeysArePrunedOnlyAfterTheirRetention(t *testing.T) {
	withOutbox(t, func(r *rig) {
		key := driver.InboxKey{Stage: "A.a", MessageID: uuid.New()}
		changes := driver.Changes{At: time.Now().Add(time.Minute - Retention), Inbox: []driver.InboxKey{key}}
		r.check(r.store.Begin(time.Time{}).Commit(r.Context(), changes, false))
		r.outbox.PruneInbox()
		for _, step := range []struct {
			wait time.Duration
			kept bool
		}{{time.Minute - time.Second, true}, {2 * pruneInterval, false}} {
			r.pass(step.wait)
			if seen, err := r.store.Seen(r.Context(), key); seen != step.kept || err != nil {
				r.Errorf("after another %v, the key is kept: %v (%v)", step.wait, seen, err)
			}
		}
	})
}

// endlessBlobs always has more to prune, and fails from its third batch on.
type endlessBlobs struct {
	ages chan time.Duration
}

func (b endlessBlobs) Prune(_ context.Context, before time.Time) (more bool, err error) {
	if b.ages <- time.Since(before); len(b.ages) >= 3 {
		err = errAway
	}
	return true, err
}

func TestBlobsArePrunedBatchAfterBatchUntilAnError(t *testing.T) {
	withPublisher(t, func(r *rig) {
		blobs := endlessBlobs{ages: make(chan time.Duration, 1000)}
		r.publisher.PruneBlobs(blobs.Prune, bubbleClock{})
		r.pass(time.Second)
		if batches, warnings := len(blobs.ages), r.logs.count("cannot delete released blobs"); batches != 3 || warnings != 1 {
			r.Fatalf("there were %d batches and %d warnings", batches, warnings)
		}
		if age := <-blobs.ages; age != 24*time.Hour {
			r.Errorf("blobs are pruned %v after their release", age)
		}
	})
}
