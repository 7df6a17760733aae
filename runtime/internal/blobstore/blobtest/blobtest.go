// Package blobtest has the tests that a blob store must pass in every kind of bucket.
package blobtest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A Bucket is an empty one, for one test.
type Bucket struct {
	// Open returns the store in it, as one more node has it.
	Open func() driver.PendingBlobs
	// Names returns all that it holds, as blobstore.Name prints it.
	Names      func() []string
	IsNotFound func(error) bool
}

// Run runs the tests side by side.
func Run(t *testing.T, newBucket func(*testing.T) Bucket) {
	for name, test := range map[string]func(*testing.T, rig){
		"AnotherNodeGetsWhatWasPut":      anotherNodeGetsWhatWasPut,
		"PruneDeletesOnlyWhatIsDue":      pruneDeletesOnlyWhatIsDue,
		"PruneGoesByTimeAndNotByArrival": pruneGoesByTimeAndNotByArrival,
		"PruneWorksInBatches":            pruneWorksInBatches,
		"ReplicasPruneTogether":          replicasPruneTogether,
		"ForeignKeysAreRefused":          foreignKeysAreRefused,
		"FailedPutLeavesNothing":         failedPutLeavesNothing,
		"PendingBlobsGoBySenderAndAge":   pendingBlobsGoBySenderAndAge,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig{Bucket: newBucket(t), t: t}.another())
		})
	}
}

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

type rig struct {
	driver.PendingBlobs
	Bucket
	t *testing.T
}

func (r rig) another() rig {
	r.PendingBlobs = r.Open()
	return r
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
	got := slices.Sorted(slices.Values(r.Names()))
	if slices.Sort(want); !slices.Equal(got, want) {
		r.t.Errorf("the bucket holds %v, want %v", got, want)
	}
}

func anotherNodeGetsWhatWasPut(t *testing.T, r rig) {
	sender, receiver := r, r.another()
	for _, data := range [][]byte{nil, bytes.Repeat([]byte{0, 0xff}, 1<<20)} {
		key, err := sender.Put(t.Context(), data)
		must(t, err)
		got, err := receiver.Get(t.Context(), key)
		if must(t, err); !bytes.Equal(got, data) {
			t.Errorf("got %d bytes that differ from the %d put", len(got), len(data))
		}
	}
}

func pruneDeletesOnlyWhatIsDue(t *testing.T, r rig) {
	kept, notYet := r.put(), r.put(noon)
	due := r.put(noon.Add(-time.Nanosecond).In(time.FixedZone("east", 9*3600)), noon.Add(-time.Hour))
	want := []string{"data/" + kept, "data/" + notYet, "released/20300301T120000.000000000Z-" + notYet}

	r.pruneAll(noon)
	r.wantNames(want...)
	if _, err := r.Get(t.Context(), due); !r.IsNotFound(err) {
		t.Errorf("getting a pruned blob gave %v", err)
	}
	must(t, r.Release(t.Context(), due, noon.Add(-time.Minute)))
	r.pruneAll(noon)
	r.wantNames(want...)
}

func pruneGoesByTimeAndNotByArrival(_ *testing.T, r rig) {
	var want []string
	for _, away := range []time.Duration{time.Second, time.Minute, time.Hour, 6 * 24 * time.Hour, 100 * 365 * 24 * time.Hour} {
		later := noon.Add(away)
		key := r.put(later)
		want = append(want, "data/"+key, "released/"+later.Format("20060102T150405.000000000Z-")+key)
		r.put(noon.Add(-away))
		r.pruneAll(noon) // The next to be released is older than any that this has seen.
		r.wantNames(want...)
	}
}

func pruneWorksInBatches(t *testing.T, r rig) {
	for range 150 {
		r.put(noon)
	}
	if batches := r.pruneAll(noon.Add(time.Second)); batches != 2 {
		t.Errorf("pruned in %d batches, want 2", batches)
	}
	r.wantNames()
}

func replicasPruneTogether(_ *testing.T, r rig) {
	kept := r.put()
	for range 300 {
		r.put(noon)
	}
	var replicas sync.WaitGroup
	for range 4 {
		replica := r.another()
		replicas.Go(func() { replica.pruneAll(noon.Add(time.Second)) })
	}
	replicas.Wait()
	r.wantNames("data/" + kept)
}

func foreignKeysAreRefused(t *testing.T, r rig) {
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

func failedPutLeavesNothing(t *testing.T, r rig) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Put(ctx, []byte("data")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	r.wantNames()
}

func pendingBlobsGoBySenderAndAge(t *testing.T, r rig) {
	store := r.PendingBlobs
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
