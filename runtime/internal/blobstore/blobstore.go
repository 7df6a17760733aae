// Package blobstore is the logic of every built-in [driver.PendingBlobs]: its keys, its markers
// of pending and of released blobs, and its pruning. A [Bucket] does the storing.
package blobstore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	keyBytes = 16

	pruneBatch      = 100
	parallelDeletes = 8
	// listTries bounds the listings that meet ErrListChanged.
	listTries = 10
)

// A Store is a [driver.PendingBlobs] in a Bucket.
type Store struct{ bucket Bucket }

var _ driver.PendingBlobs = (*Store)(nil)

// New returns the Store in a bucket.
func New(bucket Bucket) *Store { return &Store{bucket} }

// Put stores data under a new random key.
func (s *Store) Put(ctx context.Context, data []byte) (key string, err error) {
	var random [keyBytes]byte
	_, _ = rand.Read(random[:]) // never fails
	key = hex.EncodeToString(random[:])
	if p, pending := ctx.Value(pendingKey{}).(pendingNote); pending {
		err = s.bucket.Write(ctx, Name{pendingFolder(p.sender), p.since, key}, nil)
	}
	if err == nil {
		err = s.bucket.Write(ctx, blobName(key), data)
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
	data, err := s.bucket.Read(ctx, blobName(key))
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
	if err := s.bucket.Write(ctx, Name{releasedFolder, now, key}, nil); err != nil {
		return fmt.Errorf("release blob: %w", err)
	}
	return nil
}

// Prune deletes a batch of the blobs released before the given time, and reports
// whether more may remain. Any number of nodes may prune at once.
func (s *Store) Prune(ctx context.Context, before time.Time) (more bool, err error) {
	due, err := s.markers(ctx, releasedFolder, before, pruneBatch)
	if errors.Is(err, ErrListChanged) {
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
			if err := s.bucket.Delete(ctx, blobName(m.Key)); err != nil {
				return err
			}
			return s.bucket.Delete(ctx, Name{releasedFolder, m.Since, m.Key})
		})
	}
	if err := group.Wait(); err != nil {
		return false, fmt.Errorf("prune blobs: %w", err)
	}
	return len(due) >= pruneBatch, nil
}

// markers returns the oldest of a folder's markers from before the given time.
func (s *Store) markers(ctx context.Context, folder string, before time.Time, limit int) (due []driver.PendingBlob, _ error) {
	if limit <= 0 {
		return nil, nil
	}
	for marker, err := range s.bucket.List(ctx, folder) {
		if err != nil || !marker.At.Before(before) {
			return due, err
		}
		if due = append(due, driver.PendingBlob{Key: marker.Key, Since: marker.At}); len(due) == limit {
			break
		}
	}
	return due, nil
}

// checkKey keeps a forged message from reaching anything else in the bucket.
func checkKey(key string) error {
	if len(key) != 2*keyBytes || strings.Trim(key, "0123456789abcdef") != "" {
		return fmt.Errorf("malformed blob key %.64q", key)
	}
	return nil
}

type pendingKey struct{}

type pendingNote struct {
	sender string
	since  time.Time
}

// WithPending returns a context under which Put writes a marker before the blob.
func (s *Store) WithPending(ctx context.Context, sender string, since time.Time) context.Context {
	return context.WithValue(ctx, pendingKey{}, pendingNote{sender, since})
}

// Pending returns the oldest of a sender's blobs that have been pending since before the
// given time.
func (s *Store) Pending(ctx context.Context, sender string, before time.Time, limit int) ([]driver.PendingBlob, error) {
	var pending []driver.PendingBlob
	err := ErrListChanged
	for try := 0; try < listTries && errors.Is(err, ErrListChanged); try++ {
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
	if err := s.bucket.Delete(ctx, Name{pendingFolder(sender), blob.Since, blob.Key}); err != nil {
		return fmt.Errorf("clear pending blob: %w", err)
	}
	return nil
}
