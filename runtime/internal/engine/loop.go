package engine

import (
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// process is the stage loop. It takes one message, or each of a batch, through its stage in
// one transaction. After an error, that has been rolled back or its commit is in doubt.
func (h *hostedStage) process(runs ...*run) (*pendingAck, error) {
	ack := &pendingAck{stage: h, runs: runs, began: time.Now()}

	// Begin. The transaction takes no connection until a step uses it.
	tx := h.txns.Begin(runs[len(runs)-1].Arrived)
	defer tx.Rollback()
	tx.LimitLockWaits(runs[0].lockWait)

	for _, r := range runs {
		// Decode, and skip a message that has been seen.
		if err := h.decode(r.message); err != nil {
			return nil, err
		}
		if err := h.checkInbox(r.message); err != nil {
			return nil, err
		}
		if err := h.beginRun(r, tx); err != nil {
			return nil, err
		}

		// Claim the wait or the key, if the message has one. That gives the stage's input. A claim
		// usually commits what it has won, and the transaction then begins anew.
		claim, err := h.keys.Claim(r.ctx, tx, r.forWait(len(runs) > 1), h.keyRule)
		if r.wonWait = claim.Won; err != nil {
			return nil, err
		}

		// Handle the input, and apply the stage's decision to the flow. A Direct move goes round again.
		var next flow.Changes
		for in := claim.Input; in != nil; in = next.Direct {
			result, decision, err := h.handle(r, in)
			if err != nil {
				return nil, err
			}
			if next, err = h.apply(r, result, decision); err != nil {
				return nil, err
			}
		}
		if err := h.keys.Finish(r.ctx, tx, claim, next.Wait); err != nil {
			return nil, err
		}
		r.Sent = tx.Handled(h.inboxKey(r.message), r.in.Received(r.retried()))
	}

	// Plan, commit and relay. The messages are acknowledged once the broker has what they sent.
	ack.committing = time.Now()
	return ack, tx.Commit(txn.Options{AtLeastOnce: h.AtLeastOnce, More: h.pool.Waiting() > 0, BeginNext: ack.yield, Ack: ack.published})
}
