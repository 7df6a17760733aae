package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Timers are listed in a table of their own. MySQL has no partial indexes, so an index on
// the outbox would cost every message that passes through it.

// InsertTimer lacks only the rows, which TimerRows returns.
const InsertTimer = "INSERT INTO mats_timers (id, due_at, since, trace_hash, stage, activity, flow_key, await_key, trace_id) "

// TimerRows returns the arguments for InsertTimer, for each of the rows that is Listed.
func TimerRows(rows []driver.OutboxRow, id func(uuid.UUID) any) (timers [][]any) {
	for i := range rows {
		if row, info := &rows[i], rows[i].Listed; info != nil {
			traceID := storable(info.TraceID)
			timers = append(timers, []any{
				id(row.ID), row.Due.UnixMilli(), millis(info.Since), traceHash(traceID),
				info.Stage, info.Activity, info.Key, info.AwaitKey, traceID,
			})
		}
	}
	return timers
}

func (s *Store) insertTimers(ctx context.Context, to Execer, rows []driver.OutboxRow, tail string) error {
	return insert(ctx, s, to, InsertTimer, tail, TimerRows(rows, s.dialect.Arguments.ID), func(values []any) []any { return values })
}

// AdoptTimers implements driver.Waiting.
func (s *Store) AdoptTimers(ctx context.Context, fabric string, after uuid.UUID, horizon time.Time, describe func(driver.Message) *driver.WaitInfo) (uuid.UUID, error) {
	unlisted, last, err := s.findUnlisted(ctx, fabric, after, horizon)
	if err == nil && len(unlisted) > 0 {
		err = s.adopt(ctx, unlisted, describe)
	}
	if err != nil {
		return after, s.pool.Failed("list the timers of an older build", err)
	}
	return last, nil
}

// findUnlisted bounds the rows that it looks at, not those that it finds, and reads no bodies.
func (s *Store) findUnlisted(ctx context.Context, fabric string, after uuid.UUID, horizon time.Time) (unlisted []uuid.UUID, last uuid.UUID, err error) {
	query := fmt.Sprintf(`SELECT id, message_id, fabric = ? AND due_at > ? AND (SELECT 1 FROM mats_timers AS t WHERE t.id = o.id) IS NULL
		FROM mats_outbox AS o WHERE id > ? ORDER BY id LIMIT %d`, pruneRows)
	var messageID string
	var isUnlisted bool
	rows := 0
	err = s.read(ctx, query, s.replanned(fabric, horizon.UnixMilli(), s.id(after)), []any{&last, &messageID, &isUnlisted}, func() {
		if rows++; isUnlisted && messageID != last.String() {
			unlisted = append(unlisted, last)
		}
	})
	if rows < pruneRows {
		last = uuid.Nil
	}
	return unlisted, last, err
}

func (s *Store) adopt(ctx context.Context, ids []uuid.UUID, describe func(driver.Message) *driver.WaitInfo) error {
	var r Record
	var rows []driver.OutboxRow
	condition, args := s.anyID(ids)
	err := s.read(ctx, "SELECT "+outboxColumns+" FROM mats_outbox WHERE "+condition, s.replanned(args...), r.targets(), func() {
		row, err := r.row()
		if err != nil {
			return // The sweeper reports those that are corrupt.
		}
		if info := describe(row.Message); info != nil {
			rows = append(rows, driver.OutboxRow{ID: row.ID, Due: row.Due, Listed: info})
		}
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	return s.chore(ctx, "", nil, func(ctx context.Context, conn *sqlx.Conn) error {
		return s.insertTimers(ctx, conn, rows, s.skipTaken())
	})
}

// PruneTimers implements driver.Waiting.
func (s *Store) PruneTimers(ctx context.Context, prefix string, now time.Time) (more bool, err error) {
	var id uuid.UUID
	var due []uuid.UUID
	stages, err := s.stages(ctx, timerListing, prefix)
	for i := 0; i < len(stages) && len(due) < deleteRows && err == nil; i++ {
		query := fmt.Sprintf("SELECT id FROM %s WHERE stage = ? AND due_at <= ? ORDER BY due_at LIMIT %d", s.indexed(timerListing, "stage"), deleteRows-len(due))
		err = s.read(ctx, query, s.replanned(stages[i], now.UnixMilli()), []any{&id}, func() { due = append(due, id) })
	}
	if err == nil && len(due) > 0 {
		err = s.chore(ctx, "", nil, func(ctx context.Context, conn *sqlx.Conn) error {
			statement, args := s.deleteIDs("mats_timers", due)
			_, err := s.exec(ctx, conn, statement, args...)
			return err
		})
	}
	return err == nil && len(due) == deleteRows, s.pool.Failed("prune the list of timers", err)
}
