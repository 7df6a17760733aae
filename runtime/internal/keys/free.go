package keys

import (
	"context"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

// Most flows have their key to themselves. These short cuts take and free it with one
// statement each, and leave every other case to the locked row.

// takeFree reports whether a request has become the live flow. After an error it has not, or
// else admit finds that it has.
func (t *Table) takeFree(ctx context.Context, request *flow.Envelope, own uuid.UUID) bool {
	k, err := t.open(ctx, nil, request.To)
	if err != nil || request.MayBeLost() {
		return false
	}
	free := driver.FreeKey{
		Key:      driver.Key{ID: k.rowID(request.Key), Wait: own, Queue: uuid.New()},
		Admitted: k.inboxKey(admittedMark, request.ID), Handled: k.inboxKey("", request.ID),
	}
	if request.Turn != nil {
		free.After = request.Turn.After
	}
	if free.Wait, err = t.Waits.Row(firstWait(request, own)); err != nil {
		return false
	}
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	taken, err := k.store.TakeFreeKey(ctx, free)
	return taken && err == nil
}

// end deletes the last wait of a flow, and reports whether its key has gone with that.
func (t *Table) end(tx *txn.Tx, claim waits.Claim) (freed bool, err error) {
	err = tx.Use(func(ctx context.Context, q driver.Querier) error {
		k, err := t.open(ctx, q, flow.EndpointOf(claim.Input.To))
		if err == nil {
			freed, err = k.store.EndFlow(ctx, q, claim.Ended, k.rowID(claim.Input.Key))
		}
		return err
	})
	return freed, err
}
