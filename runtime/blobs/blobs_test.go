package blobs_test

import (
	"testing"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/gcerrors"

	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/blobstore/blobtest"
)

func open(t *testing.T, dir string) *blob.Bucket {
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{NoTempDir: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { bucket.Close() })
	return bucket
}

func names(t *testing.T, bucket *blob.Bucket) (names []string) {
	objects, _, err := bucket.ListPage(t.Context(), blob.FirstPageToken, 1000, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		names = append(names, object.Key)
	}
	return names
}

func TestInADirectory(t *testing.T) {
	t.Parallel()
	blobtest.Run(t, func(t *testing.T) blobtest.Bucket {
		dir := t.TempDir()
		return blobtest.Bucket{
			Open:       func() driver.PendingBlobs { return blobs.New(open(t, dir)) },
			Names:      func() []string { return names(t, open(t, dir)) },
			IsNotFound: func(err error) bool { return gcerrors.Code(err) == gcerrors.NotFound },
		}
	})
}

func TestPrunePassesOverOtherNames(t *testing.T) {
	t.Parallel()
	ctx, bucket := t.Context(), open(t, t.TempDir())
	store, now := blobs.New(bucket), time.Now()
	key, err := store.Put(ctx, nil)
	if err != nil || store.Release(ctx, key, now) != nil || bucket.WriteAll(ctx, "released/0-notes", nil, nil) != nil {
		t.Fatal("cannot fill the bucket", err)
	}
	_, err = store.Prune(ctx, now.Add(time.Second))
	if left := names(t, bucket); err != nil || len(left) != 1 || left[0] != "released/0-notes" {
		t.Errorf("pruning gave %v, and left %v", err, left)
	}
}
