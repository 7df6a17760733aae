package blobs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/gcerrors"

	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/driver"
)

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

type rig struct {
	driver.Blobs
	t      *testing.T
	bucket *blob.Bucket
}

func open(t *testing.T, dir string) rig {
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{NoTempDir: true})
	must(t, err)
	t.Cleanup(func() { bucket.Close() })
	return rig{blobs.New(bucket), t, bucket}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// put stores a blob, and releases it at each of the times.
func (r rig) put(releases ...time.Time) string {
	key, err := r.Put(r.t.Context(), []byte("data"))
	must(r.t, err)
	for _, at := range releases {
		must(r.t, r.Release(r.t.Context(), key, at))
	}
	return key
}

func (r rig) pruneAll(before time.Time) (batches int) {
	for more := true; more; batches++ {
		var err error
		if more, err = r.Prune(r.t.Context(), before); err != nil {
			r.t.Error(err)
		}
	}
	return batches
}

func (r rig) wantNames(want ...string) {
	r.t.Helper()
	var got []string
	for list := r.bucket.List(nil); ; {
		object, err := list.Next(r.t.Context())
		if errors.Is(err, io.EOF) {
			break
		}
		must(r.t, err)
		got = append(got, object.Key)
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		r.t.Errorf("the bucket holds %v, want %v", got, want)
	}
}

func TestAnotherNodeGetsWhatWasPut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sender, receiver := open(t, dir), open(t, dir)
	for _, data := range [][]byte{nil, bytes.Repeat([]byte{0, 0xff}, 1<<20)} {
		key, err := sender.Put(t.Context(), data)
		must(t, err)
		got, err := receiver.Get(t.Context(), key)
		if must(t, err); !bytes.Equal(got, data) {
			t.Errorf("got %d bytes that differ from the %d put", len(got), len(data))
		}
	}
}

func TestPruneDeletesOnlyWhatIsDue(t *testing.T) {
	t.Parallel()
	r := open(t, t.TempDir())
	kept, notYet := r.put(), r.put(noon)
	due := r.put(noon.Add(-time.Nanosecond).In(time.FixedZone("east", 9*3600)), noon.Add(-time.Hour))
	must(t, r.bucket.WriteAll(t.Context(), "released/0-notes", nil, nil))
	want := []string{"data/" + kept, "data/" + notYet, "released/0-notes", "released/20300301T120000.000000000Z-" + notYet}

	r.pruneAll(noon)
	r.wantNames(want...)
	if _, err := r.Get(t.Context(), due); gcerrors.Code(err) != gcerrors.NotFound {
		t.Errorf("getting a pruned blob gave %v", err)
	}
	must(t, r.Release(t.Context(), due, noon.Add(-time.Minute)))
	r.pruneAll(noon)
	r.wantNames(want...)
}

func TestPruneWorksInBatches(t *testing.T) {
	t.Parallel()
	r := open(t, t.TempDir())
	for range 150 {
		r.put(noon)
	}
	if batches := r.pruneAll(noon.Add(time.Second)); batches != 2 {
		t.Errorf("pruned in %d batches, want 2", batches)
	}
	r.wantNames()
}

func TestReplicasPruneTogether(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := open(t, dir)
	kept := r.put()
	for range 300 {
		r.put(noon)
	}
	var replicas sync.WaitGroup
	for range 4 {
		replica := open(t, dir)
		replicas.Go(func() { replica.pruneAll(noon.Add(time.Second)) })
	}
	replicas.Wait()
	r.wantNames("data/" + kept)
}

func TestForeignKeysAreRefused(t *testing.T) {
	t.Parallel()
	r := open(t, t.TempDir())
	key := r.put()
	for _, bad := range []string{"", "../data/" + key, key[:10] + "/../" + key[14:], key + "0", strings.Repeat("A", len(key))} {
		_, err := r.Get(t.Context(), bad)
		for _, err := range []error{err, r.Release(t.Context(), bad, noon)} {
			if err == nil || !strings.Contains(err.Error(), "malformed") {
				t.Errorf("key %q gave %v", bad, err)
			}
		}
	}
	r.wantNames("data/" + key)
}

func TestFailedPutLeavesNothing(t *testing.T) {
	t.Parallel()
	r := open(t, t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Put(ctx, []byte("data")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	r.wantNames()
}

func TestPendingBlobsGoBySenderAndAge(t *testing.T) {
	t.Parallel()
	r := open(t, t.TempDir())
	store := r.Blobs.(driver.PendingBlobs)
	put := func(sender string, since time.Time) driver.PendingBlob {
		key, err := store.Put(store.WithPending(t.Context(), sender, since), []byte("data"))
		must(t, err)
		return driver.PendingBlob{Key: key, Since: since}
	}
	wantPending := func(limit int, want ...driver.PendingBlob) {
		t.Helper()
		if got, err := store.Pending(t.Context(), "A", noon, limit); err != nil || !slices.Equal(got, want) {
			t.Errorf("pending are %v, %v; want %v", got, err, want)
		}
	}
	wantPending(10)
	second, first := put("A", noon.Add(-time.Nanosecond)), put("A", noon.Add(-time.Hour))
	put("A", noon)
	put("AB", noon.Add(-time.Hour))
	wantPending(10, first, second)
	wantPending(1, first)
	for range 2 {
		must(t, store.ClearPending(t.Context(), "A", first))
	}
	wantPending(10, second)
	r.pruneAll(noon)
	_, err := store.Get(t.Context(), first.Key)
	must(t, err)
}
