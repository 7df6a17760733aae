package attach

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	senderSetting = "blob sender"

	// maxPending is the age from which a blob is no longer committed, since it is about to
	// be taken for abandoned.
	maxPending = 23 * time.Hour
	// recordYears is how long a blob's record waits for the service to come back. That is
	// also how long one stays if a crash keeps it from being deleted.
	recordYears = 10

	pendingBatch = 100
	// openTxTimeout is how long to wait for a transaction that has recorded a blob.
	openTxTimeout = 2 * time.Second
)

// SenderName returns the name under which the nodes of a database and a prefix note their
// pending blobs, since only they can tell what became of those. It is empty for a node
// that cannot note any.
func SenderName(ctx context.Context, config Config) (string, error) {
	if _, able := config.Blobs.(driver.PendingBlobs); !able || config.Store == nil {
		return "", nil
	}
	for {
		settings, err := config.Store.Settings(ctx, config.Prefix, senderSetting)
		if name := settings[senderSetting]; name != "" || err != nil {
			return name, err
		}
		if _, err := config.Store.SwapSetting(ctx, config.Prefix, senderSetting, "", rand.Text()); err != nil {
			return "", err
		}
	}
}

// pending is for a node that has a Sender.
func (k *Keeper) pending() driver.PendingBlobs { return k.Blobs.(driver.PendingBlobs) }

// NeedsRecord reports whether a message with these blobs may be sent only after Record or Keep.
func (k *Keeper) NeedsRecord(stored []driver.PendingBlob) bool {
	return len(stored) > 0 && k.Sender != ""
}

// Record makes blobs stand or fall with the transaction that sends their messages.
func (k *Keeper) Record(ctx context.Context, tx driver.Querier, stored []driver.PendingBlob) error {
	if !k.NeedsRecord(stored) {
		return nil
	}
	err := k.Store.RecordBlobs(ctx, tx, keysOf(stored), k.Clock.Now().AddDate(recordYears, 0, 0))
	if err == nil && slices.ContainsFunc(stored, func(b driver.PendingBlob) bool { return k.Clock.Now().Sub(b.Since) > maxPending }) {
		return fmt.Errorf("%w: it has been open for so long that its blobs may have been deleted", driver.ErrConflict)
	}
	return err
}

// Keep ends the pending of blobs whose message may be on its way from now on.
func (k *Keeper) Keep(ctx context.Context, stored []driver.PendingBlob) error {
	if k.Sender == "" {
		return nil
	}
	for _, blob := range stored {
		if err := k.pending().ClearPending(ctx, k.Sender, blob); err != nil {
			return err
		}
	}
	return nil
}

// keepRecorded deletes the records last, since a blob that is pending and has none is deleted.
func (k *Keeper) keepRecorded(ctx context.Context, stored []driver.PendingBlob) error {
	if err := k.Keep(ctx, stored); err != nil || len(stored) == 0 {
		return err
	}
	return k.Store.ForgetBlobs(ctx, keysOf(stored))
}

func keysOf(blobs []driver.PendingBlob) []string {
	keys := make([]string, len(blobs))
	for i, blob := range blobs {
		keys[i] = blob.Key
	}
	return keys
}

// Prune is that of the blob store, and also deletes the blobs of messages that were never sent.
func (k *Keeper) Prune(ctx context.Context, before time.Time) (more bool, err error) {
	morePending, pendingErr := k.resolve(ctx, before)
	more, err = k.Blobs.Prune(ctx, before)
	return more || morePending, errors.Join(pendingErr, err)
}

// resolve keeps or releases a batch of the blobs that have been pending since before the
// given time. From the first that is in doubt, they wait for the next call.
func (k *Keeper) resolve(ctx context.Context, before time.Time) (more bool, err error) {
	if k.Sender == "" {
		return false, nil
	}
	old, err := k.pending().Pending(ctx, k.Sender, before, pendingBatch)
	if err != nil {
		return false, err
	}
	var recorded, unrecorded []driver.PendingBlob
	var doubt error
	for _, blob := range old {
		if err := k.tryToRecord(ctx, blob); errors.Is(err, driver.ErrDuplicate) || blob.Since.AddDate(recordYears, 0, 0).Before(k.Clock.Now()) {
			recorded = append(recorded, blob)
		} else if err == nil {
			unrecorded = append(unrecorded, blob)
		} else {
			doubt = fmt.Errorf("cannot tell whether the message of the blob %s was sent: %w", blob.Key, err)
			break // the rest might each take as long
		}
	}
	err = errors.Join(doubt, k.keepRecorded(ctx, recorded), k.abandon(ctx, unrecorded, before))
	return len(old) == pendingBatch, err
}

// tryToRecord changes nothing. Unlike a query, it does not overlook the record of a
// transaction that is still open.
func (k *Keeper) tryToRecord(ctx context.Context, blob driver.PendingBlob) error {
	ctx, cancel := driver.WithTimeLimit(ctx, openTxTimeout)
	defer cancel()
	tx := k.Store.Begin(time.Time{})
	defer tx.Rollback()
	loan := tx.Lend(ctx)
	defer func() { _ = loan.End() }()
	return k.Store.RecordBlobs(ctx, loan, []string{blob.Key}, blob.Since)
}

// abandon releases blobs that had no record, unless another replica has meanwhile kept
// them and deleted it.
func (k *Keeper) abandon(ctx context.Context, unrecorded []driver.PendingBlob, before time.Time) error {
	if len(unrecorded) == 0 {
		return nil
	}
	still, err := k.pending().Pending(ctx, k.Sender, before, pendingBatch)
	keys := keysOf(unrecorded)
	for _, blob := range still {
		if err == nil && slices.Contains(keys, blob.Key) {
			if err = k.Blobs.Release(ctx, blob.Key, blob.Since); err == nil {
				err = k.pending().ClearPending(ctx, k.Sender, blob)
			}
		}
	}
	return err
}
