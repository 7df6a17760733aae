package attach_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gocloud.dev/blob/fileblob"

	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

type stoppedClock struct{ driver.Clock }

func (stoppedClock) Now() time.Time { return noon }

// inlineRelay does at once what it is given, and has no broker.
type inlineRelay struct{ relay.Relay }

func (inlineRelay) Background(work func()) { work() }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newKeeper returns one on a directory, as wrap presents that.
func newKeeper(t *testing.T, wrap func(*blobs.Store) driver.Blobs) *attach.Keeper {
	bucket, err := fileblob.OpenBucket(t.TempDir(), &fileblob.Options{NoTempDir: true})
	check(t, err)
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "test.db"))
	check(t, err)
	t.Cleanup(func() {
		check(t, bucket.Close())
		check(t, store.Close())
	})
	check(t, driver.StoreOf(store).Migrate(t.Context()))
	config := attach.Config{Blobs: wrap(blobs.New(bucket)), Store: driver.StoreOf(store), Prefix: "f.", Clock: stoppedClock{}, Logger: slog.New(slog.DiscardHandler)}
	config.Sender, err = attach.SenderName(t.Context(), config)
	check(t, err)
	return attach.New(config, inlineRelay{})
}

func offload(t *testing.T, k *attach.Keeper) []driver.PendingBlob {
	data := make([]byte, 256<<10)
	e := &flow.Envelope{Payload: flow.Payload{Attachments: []flow.Attachment{{Name: "small", Size: 1, Data: data[:1]}, {Name: "large", Size: len(data), Data: data}}}}
	stored, err := k.Offload(t.Context(), flow.Outgoing{Envelope: e})
	if check(t, err); len(stored) != 1 || !slices.Equal(flow.BlobKeys(e.Attachments), []string{stored[0].Key}) {
		t.Fatalf("stored %v for the keys %v", stored, flow.BlobKeys(e.Attachments))
	}
	return stored
}

func survivesPruning(t *testing.T, k *attach.Keeper, stored []driver.PendingBlob) bool {
	_, err := k.Prune(t.Context(), noon.Add(time.Second))
	check(t, err)
	_, err = k.Blobs.Get(t.Context(), stored[0].Key)
	return err == nil
}

// racedBucket runs a function between a listing and its result.
type racedBucket struct {
	*blobs.Store
	meanwhile func()
}

func (b *racedBucket) Pending(ctx context.Context, sender string, before time.Time, limit int) ([]driver.PendingBlob, error) {
	defer b.meanwhile()
	return b.Store.Pending(ctx, sender, before, limit)
}

func TestPrunerSparesABlobThatAnotherReplicaHasJustKept(t *testing.T) {
	bucket := &racedBucket{}
	k := newKeeper(t, func(s *blobs.Store) driver.Blobs {
		bucket.Store = s
		return bucket
	})
	sent, unsent := offload(t, k), offload(t, k)
	check(t, k.Record(t.Context(), k.Store.DB(), sent))
	bucket.meanwhile = func() { k.Finish(attach.Commit{Recorded: sent}, func() {}) }
	if !survivesPruning(t, k, sent) {
		t.Error("the blob that was sent is gone")
	}
	if survivesPruning(t, k, unsent) {
		t.Error("the blob that was not sent is still there")
	}
}

func TestBlobStoreWithoutPendingNotesStillWorks(t *testing.T) {
	k := newKeeper(t, func(s *blobs.Store) driver.Blobs { return struct{ driver.Blobs }{s} })
	stored := offload(t, k)
	if k.NeedsRecord(stored) || !survivesPruning(t, k, stored) {
		t.Fatal("the blob was taken for pending")
	}
	if k.Discard(stored); survivesPruning(t, k, stored) {
		t.Error("the discarded blob is still there")
	}
}

func TestPlanReleasesWhatIsConsumedAndNotSentOn(t *testing.T) {
	k := attach.New(attach.Config{}, inlineRelay{})
	c := attach.Commit{Consumed: []flow.Attachment{{Blob: "a"}, {Name: "inline"}, {Blob: "b"}}, Sent: []flow.Attachment{{Blob: "b"}}}
	changes := driver.Changes{Inbox: []driver.InboxKey{{Stage: "f.T.read"}}}
	if k.Plan(&c, &changes); len(changes.Outbox) != 1 {
		t.Fatalf("the outbox gets %d rows", len(changes.Outbox))
	}
	if keys, err := flow.DecodeReleasedBlobs(changes.Outbox[0].Message.Body); !slices.Equal(keys, []string{"a"}) {
		t.Errorf("released are %q, %v", keys, err)
	}
}
