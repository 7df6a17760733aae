// Package blobs keeps the attachments that are too large for a message in a
// bucket of [gocloud.dev/blob]: S3, Google Cloud Storage, Azure or a directory.
// The application opens the bucket, and so links only the provider it uses. All
// the nodes of a fabric must reach the same one.
//
// # Clean-up
//
// A blob belongs to one message. The node that receives it releases the blob once
// its work is committed, and any node deletes it a day later. Until its message is
// committed, a blob is pending, and the service that stored it deletes one that
// has stayed so for a day.
//
// # Names in the bucket
//
//	data/KEY                 a blob
//	pending/SENDER/TIME-KEY  an empty marker, with the time of storing in UTC
//	released/TIME-KEY        another, with the time of release
//
// Markers sort by time, so pruning stops at the first that is not due. That takes
// a bucket that lists in order, which S3's directory buckets do not. To share a
// bucket, wrap it in [blob.PrefixedBucket].
//
// A blob is as durable as its provider makes it. Package fileblob does not sync
// its files, so a power cut can lose the latest.
package blobs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/blobstore"
)

// pageSize is how many names a listing asks for at a time.
const pageSize = 100

// Store is a [driver.PendingBlobs] in a bucket.
type Store struct{ pendingBlobs }

type pendingBlobs = driver.PendingBlobs

// New returns the Store in a bucket. The caller closes the bucket, once its
// nodes have stopped.
func New(bucket *blob.Bucket) *Store {
	return &Store{blobstore.New(cloudBucket{bucket})}
}

type cloudBucket struct{ bucket *blob.Bucket }

// Write names the content type, so that nothing is guessed from the data.
func (b cloudBucket) Write(ctx context.Context, name blobstore.Name, data []byte) error {
	return b.bucket.WriteAll(ctx, name.String(), data, &blob.WriterOptions{ContentType: "application/octet-stream"})
}

func (b cloudBucket) Read(ctx context.Context, name blobstore.Name) ([]byte, error) {
	return b.bucket.ReadAll(ctx, name.String())
}

func (b cloudBucket) Delete(ctx context.Context, name blobstore.Name) error {
	if err := b.bucket.Delete(ctx, name.String()); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}

// List passes over names that are no markers.
func (b cloudBucket) List(ctx context.Context, folder string) iter.Seq2[blobstore.Name, error] {
	return func(yield func(blobstore.Name, error) bool) {
		for token := blob.FirstPageToken; len(token) > 0; {
			page, next, err := b.bucket.ListPage(ctx, token, pageSize, &blob.ListOptions{Prefix: folder})
			if errors.Is(err, fs.ErrNotExist) { // That is a directory's way to fail when another node deletes a marker.
				err = fmt.Errorf("%w: %w", blobstore.ErrListChanged, err)
			}
			if err != nil {
				yield(blobstore.Name{}, err)
				return
			}
			for _, object := range page {
				if marker, ok := blobstore.ParseMarker(folder, object.Key); ok && !yield(marker, nil) {
					return
				}
			}
			token = next
		}
	}
}
