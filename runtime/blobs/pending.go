package blobs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

var _ driver.PendingBlobs = (*Store)(nil)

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
	var markers []marker
	err := fs.ErrNotExist
	for try := 0; try < listTries && errors.Is(err, fs.ErrNotExist); try++ {
		markers, err = s.markers(ctx, pendingFolder(sender), before, limit)
	}
	if err != nil {
		return nil, fmt.Errorf("list pending blobs: %w", err)
	}
	pending := make([]driver.PendingBlob, len(markers))
	for i, m := range markers {
		pending[i] = driver.PendingBlob{Key: m.key, Since: m.time}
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
