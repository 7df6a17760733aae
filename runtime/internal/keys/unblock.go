package keys

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// ErrNotBlocked is the error of Unblock for a request that has gone on, or waits only for its turn.
var ErrNotBlocked = errors.New("the request has gone on, or waits only for its turn")

// Unblock gives up on what the request in a wait of an endpoint's key is held up by, and commits.
// That is a predecessor that has not come, or a flow that a replica without keys has continued.
func (t *Table) Unblock(ctx context.Context, tx *txn.Tx, endpoint, name string, wait uuid.UUID) error {
	defer tx.Rollback()
	if err := t.withKey(ctx, tx, use{stage: endpoint, key: name, first: true}, func(k *key) error { return k.unblock(name, wait) }); err != nil {
		return err
	}
	return tx.Commit(txn.Options{})
}

func (k *key) unblock(name string, wait uuid.UUID) error {
	info, err := k.store.ReadWait(k.ctx, k.q, wait)
	switch {
	case err != nil:
		return err
	case info == nil || info.Key != name || info.Stage != k.waits.Prefix+k.endpoint:
		return ErrNotBlocked
	case info.Activity == string(flow.Early):
		return k.skipMissing(wait)
	}
	holder := k.row.Wait
	if err := k.freeIfFlowIsGone(); err != nil || k.row.Wait != holder {
		return err
	}
	return ErrNotBlocked
}

// skipMissing admits an early request, and first those that it waits for and that are early too.
func (k *key) skipMissing(wait uuid.UUID) error {
	row, request, err := k.lockWait(wait)
	if row == nil {
		return err
	}
	missing := request.Turn.After
	for range k.row.Early {
		earlier, err := k.awaitedBy(missing)
		if err != nil {
			return err
		} else if earlier == uuid.Nil {
			break
		}
		missing = earlier
	}
	if err := k.freeIfFlowIsGone(); err != nil {
		return err
	}
	return k.admitFollowers(missing)
}
