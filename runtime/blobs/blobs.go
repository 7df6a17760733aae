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
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	dataPrefix     = "data/"
	pendingPrefix  = "pending/"
	releasedPrefix = "released/"
	// markerTime has a fixed width, so that names sort by it.
	markerTime = "20060102T150405.000000000Z"
	keyBytes   = 16

	pruneBatch      = 100
	parallelDeletes = 8
)

// Store is a [driver.PendingBlobs] in a bucket.
type Store struct {
	bucket *blob.Bucket
}

var _ driver.PendingBlobs = (*Store)(nil)

// New returns the Store in a bucket. The caller closes the bucket, once its
// nodes have stopped.
func New(bucket *blob.Bucket) *Store {
	return &Store{bucket: bucket}
}

// Put stores data under a new random key.
func (s *Store) Put(ctx context.Context, data []byte) (key string, err error) {
	var random [keyBytes]byte
	_, _ = rand.Read(random[:]) // never fails
	key = hex.EncodeToString(random[:])
	if p, pending := ctx.Value(pendingKey{}).(pendingNote); pending {
		err = s.write(ctx, markerName(pendingFolder(p.sender), p.since, key), nil)
	}
	if err == nil {
		err = s.write(ctx, dataPrefix+key, data)
	}
	if err != nil {
		return "", fmt.Errorf("put blob: %w", err)
	}
	return key, nil
}

// Get returns what Put stored, even after its release, until it is pruned.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	data, err := s.bucket.ReadAll(ctx, dataPrefix+key)
	if err != nil {
		return nil, fmt.Errorf("get blob: %w", err)
	}
	return data, nil
}

// Release marks the blob for pruning. Of several releases, the earliest counts.
func (s *Store) Release(ctx context.Context, key string, now time.Time) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if err := s.write(ctx, markerName(releasedPrefix, now, key), nil); err != nil {
		return fmt.Errorf("release blob: %w", err)
	}
	return nil
}

// Prune deletes a batch of the blobs released before the given time, and reports
// whether more may remain. Any number of nodes may prune at once.
func (s *Store) Prune(ctx context.Context, before time.Time) (more bool, err error) {
	due, err := s.markers(ctx, releasedPrefix, before, pruneBatch)
	if errors.Is(err, fs.ErrNotExist) {
		// A directory's listing fails when another node deletes a marker under it.
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("list released blobs: %w", err)
	}
	var group errgroup.Group
	group.SetLimit(parallelDeletes)
	for _, m := range due {
		group.Go(func() error {
			// The marker goes last, so that a failure leaves it for the next try.
			if err := s.delete(ctx, dataPrefix+m.Key); err != nil {
				return err
			}
			return s.delete(ctx, markerName(releasedPrefix, m.Since, m.Key))
		})
	}
	if err := group.Wait(); err != nil {
		return false, fmt.Errorf("prune blobs: %w", err)
	}
	return len(due) >= pruneBatch, nil
}

func markerName(folder string, t time.Time, key string) string {
	return folder + t.UTC().Format(markerTime) + "-" + key
}

// markers returns the oldest of a folder's markers from before the given time. It
// passes over other names.
func (s *Store) markers(ctx context.Context, folder string, before time.Time, limit int) (due []driver.PendingBlob, err error) {
	for token := blob.FirstPageToken; len(token) > 0 && len(due) < limit; {
		var page []*blob.ListObject
		if page, token, err = s.bucket.ListPage(ctx, token, limit, &blob.ListOptions{Prefix: folder}); err != nil {
			return nil, err
		}
		for _, object := range page {
			stamp, key, _ := strings.Cut(strings.TrimPrefix(object.Key, folder), "-")
			at, err := time.Parse(markerTime, stamp)
			if err != nil || checkKey(key) != nil || object.Key != markerName(folder, at, key) {
				continue
			}
			if !at.Before(before) || len(due) == limit {
				return due, nil
			}
			due = append(due, driver.PendingBlob{Key: key, Since: at})
		}
	}
	return due, nil
}

// write names the content type, so that nothing is guessed from the data.
func (s *Store) write(ctx context.Context, name string, data []byte) error {
	return s.bucket.WriteAll(ctx, name, data, &blob.WriterOptions{ContentType: "application/octet-stream"})
}

// delete does not mind that another node came first.
func (s *Store) delete(ctx context.Context, name string) error {
	if err := s.bucket.Delete(ctx, name); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}

// checkKey keeps a forged message from reaching anything else in the bucket.
func checkKey(key string) error {
	if len(key) != 2*keyBytes || strings.Trim(key, "0123456789abcdef") != "" {
		return fmt.Errorf("malformed blob key %.64q", key)
	}
	return nil
}

// listTries bounds the listings of a directory, which fail when a marker is deleted under them.
const listTries = 10

type pendingKey struct{}

type pendingNote struct {
	sender string
	since  time.Time
}

func pendingFolder(sender string) string { return pendingPrefix + sender + "/" }

// WithPending returns a context under which Put writes a marker before the blob.
func (s *Store) WithPending(ctx context.Context, sender string, since time.Time) context.Context {
	return context.WithValue(ctx, pendingKey{}, pendingNote{sender, since})
}

// Pending returns the oldest of a sender's blobs that have been pending since before the
// given time.
func (s *Store) Pending(ctx context.Context, sender string, before time.Time, limit int) ([]driver.PendingBlob, error) {
	var pending []driver.PendingBlob
	err := fs.ErrNotExist
	for try := 0; try < listTries && errors.Is(err, fs.ErrNotExist); try++ {
		pending, err = s.markers(ctx, pendingFolder(sender), before, limit)
	}
	if err != nil {
		return nil, fmt.Errorf("list pending blobs: %w", err)
	}
	return pending, nil
}

// ClearPending removes the marker of a pending blob.
func (s *Store) ClearPending(ctx context.Context, sender string, blob driver.PendingBlob) error {
	if err := checkKey(blob.Key); err != nil {
		return err
	}
	if err := s.delete(ctx, markerName(pendingFolder(sender), blob.Since, blob.Key)); err != nil {
		return fmt.Errorf("clear pending blob: %w", err)
	}
	return nil
}
