package sqlstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const deleteRows = 500

func (s *Store) insertOutbox(ctx context.Context, to Execer, rows []driver.OutboxRow, tail string) error {
	return insert(ctx, s, to, InsertOutbox, tail, Records(rows), func(r Record) []any { return r.Values(s.id) })
}

// Enqueue implements driver.Outbox.
func (s *Store) Enqueue(ctx context.Context, tx driver.Querier, rows []driver.OutboxRow) error {
	skipTaken := cmp.Or(s.dialect.SQL.SkipTaken, " ON CONFLICT (id) DO NOTHING")
	return s.pool.Failed("write to the outbox", s.insertOutbox(ctx, tx, rows, skipTaken))
}

// NextDue implements driver.Outbox.
func (s *Store) NextDue(ctx context.Context, fabric string) (next time.Time, err error) {
	const query = "SELECT due_at FROM mats_outbox WHERE fabric = ? ORDER BY due_at LIMIT 1"
	var due int64
	err = s.read(ctx, query, s.replanned(fabric), []any{&due}, func() { next = time.UnixMilli(due) })
	return next, s.pool.Failed("read the outbox", err)
}

// Overdue implements driver.Outbox.
func (s *Store) Overdue(ctx context.Context, fabric string, now, horizon time.Time) (overdue driver.Overdue, err error) {
	const query = "SELECT count(*), coalesce(min(due_at), 0), coalesce(max(claims), 0) FROM mats_outbox" +
		" WHERE fabric = ? AND due_at <= ? AND (due_at <= ? OR claims > 1)"
	var due int64
	args := s.replanned(fabric, horizon.UnixMilli(), now.UnixMilli())
	err = s.read(ctx, query, args, []any{&overdue.Rows, &due, &overdue.MostClaims}, nil)
	if overdue.Rows > 0 {
		overdue.EarliestDue = time.UnixMilli(due)
	}
	return overdue, s.pool.Failed("read the outbox", err)
}

// Retries implements driver.Outbox.
func (s *Store) Retries(ctx context.Context, fabric string, horizon time.Time) (map[string]int, error) {
	// Only retries and dead letters have headers, and those of retries are much alike.
	const query = "SELECT queue, headers, count(*) FROM mats_outbox" +
		" WHERE fabric = ? AND due_at <= ? AND length(headers) > 0 GROUP BY queue, headers"
	var r Record
	var count int
	retries := map[string]int{}
	err := s.read(ctx, query, s.replanned(fabric, horizon.UnixMilli()), []any{&r.Queue, &r.Headers, &count}, func() {
		headers, _ := decodeHeaders(r.Headers) // the sweeper reports those that are corrupt
		if headers[flow.HeaderAttempts] != "" && headers[flow.HeaderReason] == "" {
			retries[r.Queue] += count
		}
	})
	return retries, s.pool.Failed("count the retries", err)
}

// Delete implements driver.Outbox.
func (s *Store) Delete(ctx context.Context, ids []uuid.UUID) error {
	if len(ids) == 0 {
		return nil
	}
	return s.pool.Failed("delete outbox rows", s.chore(ctx, "", nil, func(ctx context.Context, conn *sqlx.Conn) error {
		for chunk := range slices.Chunk(ids, deleteRows) {
			condition, args := s.anyID(chunk)
			statement := "DELETE FROM mats_outbox WHERE " + condition
			if special := s.dialect.SQL.DeleteOutbox; special != nil {
				statement, args = special(chunk), nil
			}
			if _, err := s.exec(ctx, conn, statement, args...); err != nil {
				return err
			}
		}
		return nil
	}))
}

// anyID returns the condition that the column "id" is one of ids.
func (s *Store) anyID(ids []uuid.UUID) (condition string, args []any) {
	if special := s.dialect.Arguments.AnyID; special != nil {
		return special(ids)
	}
	args = make([]any, len(ids))
	for i, id := range ids {
		args[i] = s.id(id)
	}
	return "id IN " + parameters(len(ids)), args
}
