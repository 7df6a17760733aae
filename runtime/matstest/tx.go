package matstest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// tx makes retries prompt, and under [Rerun] fails the first commit of each run of a stage.
type tx struct {
	driver.Tx
	store *store
	// joins stand for the runs that end a wait. The inbox key does not, since any of a
	// gather's replies can be the last, also one that has been rolled back before.
	joins []driver.InboxKey
}

type loan struct {
	driver.Loan
	tx *tx
}

// Unwrap lets postgres.Pgx find the loan.
func (l loan) Unwrap() driver.Loan { return l.Loan }

func (s *store) Begin(notBefore time.Time) driver.Tx {
	return &tx{Tx: s.Store.Begin(notBefore), store: s}
}

func (t *tx) Lend(ctx context.Context) driver.Loan {
	if t.store.rerun {
		return loan{t.Tx.Lend(ctx), t}
	}
	return t.Tx.Lend(ctx)
}

func (s *store) DeleteWait(ctx context.Context, q driver.Querier, wait *driver.Wait) error {
	if l, ok := q.(loan); ok && len(wait.Parts) > 0 {
		l.tx.joins = append(l.tx.joins, driver.InboxKey{MessageID: wait.ID})
	}
	return s.Store.DeleteWait(ctx, q, wait)
}

func (t *tx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	s, b := t.store, t.store.fabric.broker
	if s.rerun && !slices.ContainsFunc(changes.Outbox, followsAnError) && s.isFirstRun(slices.Concat(changes.Inbox, t.joins)) {
		t.Rollback()
		return fmt.Errorf("%w: forced by matstest.Rerun", driver.ErrConflict)
	}
	for i, row := range changes.Outbox {
		headers := row.Message.Headers
		if attempts := flow.Attempts(headers); attempts > 0 && attempts <= b.promptRetries && headers[flow.HeaderPostponed] == "" {
			changes.Outbox[i].Due = changes.At
			defer func() { _ = s.outbox.Flush(ctx) }() // or else Settle does, and reports the error
		}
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
