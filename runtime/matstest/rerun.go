package matstest

import (
	"context"
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// rerunTx fails the first commit of each run of a stage.
type rerunTx struct {
	driver.Tx
	store *store
	// joins stand for the runs that end a wait. The inbox key does not, since any of a
	// gather's replies can be the last, also one that has been rolled back before.
	joins []driver.InboxKey
}

type rerunLoan struct {
	driver.Loan
	tx *rerunTx
}

func (t *rerunTx) Lend(ctx context.Context) driver.Loan { return rerunLoan{t.Tx.Lend(ctx), t} }

func (s *store) DeleteWait(ctx context.Context, q driver.Querier, wait *driver.Wait) error {
	if loan, ok := q.(rerunLoan); ok && len(wait.Parts) > 0 {
		loan.tx.joins = append(loan.tx.joins, driver.InboxKey{MessageID: wait.ID})
	}
	return s.Store.DeleteWait(ctx, q, wait)
}

func (t *rerunTx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if !slices.ContainsFunc(changes.Outbox, followsAnError) && t.store.isFirstRun(slices.Concat(changes.Inbox, t.joins)) {
		t.Rollback()
		return fmt.Errorf("%w: forced by matstest.Rerun", driver.ErrConflict)
	}
	return t.Tx.Commit(ctx, changes, more)
}

// followsAnError reports whether a row is the retry or the dead letter of a run.
func followsAnError(row driver.OutboxRow) bool {
	headers := row.Message.Headers
	return headers[flow.HeaderAttempts] != "" && headers[flow.HeaderReason] != string(flow.ReasonFailure)
}

func (s *store) isFirstRun(keys []driver.InboxKey) (first bool) {
	for _, key := range keys {
		_, again := s.rolledBack.LoadOrStore(key, true)
		first = first || !again
	}
	return first
}
