package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const (
	deleteRows = 500
	claimRows  = 256
	// claimBytes bounds a claim, except that it always has room for one row.
	claimBytes = 16 << 20
)

func (s *Store) insertOutbox(ctx context.Context, to Execer, rows []driver.OutboxRow, tail string) error {
	if err := insert(ctx, s, to, InsertOutbox, tail, Records(rows), func(r Record) []any { return r.Values(s.id) }); err != nil {
		return err
	}
	return s.insertTimers(ctx, to, rows, tail)
}

func (s *Store) skipTaken() string {
	return cmp.Or(s.dialect.SQL.SkipTaken, " ON CONFLICT (id) DO NOTHING")
}

// Enqueue implements driver.Outbox.
func (s *Store) Enqueue(ctx context.Context, tx driver.Querier, rows []driver.OutboxRow) error {
	return s.pool.Failed("write to the outbox", s.insertOutbox(ctx, tx, rows, s.skipTaken()))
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

// Postpone implements driver.Outbox.
func (s *Store) Postpone(ctx context.Context, ids []uuid.UUID, due time.Time) error {
	if len(ids) == 0 {
		return nil
	}
	condition, args := s.anyID(ids)
	return s.pool.Failed("postpone outbox rows", s.chore(ctx, "", nil, func(ctx context.Context, conn *sqlx.Conn) error {
		_, err := s.exec(ctx, conn, "UPDATE "+s.outboxBy("PRIMARY")+" SET due_at = ? WHERE "+condition, append([]any{due.UnixMilli()}, args...)...)
		return err
	}))
}

// Delete implements driver.Outbox.
func (s *Store) Delete(ctx context.Context, ids []uuid.UUID) error {
	if len(ids) == 0 {
		return nil
	}
	return s.pool.Failed("delete outbox rows", s.chore(ctx, "", nil, func(ctx context.Context, conn *sqlx.Conn) error {
		for chunk := range slices.Chunk(ids, deleteRows) {
			statement, args := s.deleteIDs("mats_outbox", chunk)
			if _, err := s.exec(ctx, conn, statement, args...); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (s *Store) deleteIDs(table string, ids []uuid.UUID) (statement string, args []any) {
	if special := s.dialect.SQL.DeleteIDs; special != nil {
		return special(table, ids), nil
	}
	condition, args := s.anyID(ids)
	return "DELETE FROM " + table + " WHERE " + condition, args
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

// Claim implements driver.Outbox.
func (s *Store) Claim(ctx context.Context, fabric string, selected driver.Selection, now time.Time, lease func(claims int) time.Duration) ([]driver.OutboxRow, error) {
	where, args := s.whereDue(fabric, selected, now)
	needed := "SELECT EXISTS (SELECT 1 FROM mats_outbox" + where + ")"
	var claimed []Record
	err := s.chore(ctx, needed, args, func(ctx context.Context, conn *sqlx.Conn) error {
		due, err := s.lockDue(ctx, conn, where, args, min(cmp.Or(selected.Limit, claimRows), claimRows))
		if err != nil {
			return err
		}
		for claims, ids := range due {
			var r Record
			condition, args := s.anyID(ids)
			query := "SELECT " + outboxColumns + " FROM mats_outbox WHERE " + condition
			if err := s.query(ctx, conn, query, args, r.targets(), func() { claimed = append(claimed, r) }); err != nil {
				return err
			}
			update := "UPDATE " + s.outboxBy("PRIMARY") + " SET claims = claims + 1, due_at = ? WHERE " + condition
			if _, err := s.exec(ctx, conn, update, append([]any{now.Add(lease(claims)).UnixMilli()}, args...)...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, s.pool.Failed("claim outbox rows", err)
	}
	return readable(claimed)
}

// outboxBy names the outbox in a statement that locks rows through an index.
func (s *Store) outboxBy(index string) string {
	if s.dialect.SQL.ForceIndex {
		return "mats_outbox FORCE INDEX (" + index + ")"
	}
	return "mats_outbox"
}

// rowSize returns the expression for the bytes in a row's headers and body.
func (s *Store) rowSize() string { return cmp.Or(s.dialect.SQL.Size, "length(headers) + length(body)") }

// whereDue returns the WHERE clause of a claim.
func (s *Store) whereDue(fabric string, selected driver.Selection, now time.Time) (where string, args []any) {
	where, args = " WHERE fabric = ? AND due_at <= ?", []any{fabric, now.UnixMilli()}
	if !selected.From.IsZero() {
		where, args = where+" AND due_at >= ?", append(args, selected.From.UnixMilli())
	}
	if selected.Unclaimed {
		where += " AND claims = 0"
	}
	if condition, more := s.inGroups(selected.Only); condition != "" {
		where, args = where+" AND ("+condition+")", append(args, more...)
	}
	if condition, more := s.inGroups(selected.Except); condition != "" {
		where, args = where+" AND NOT ("+condition+")", append(args, more...)
	}
	return where, args
}

// inGroups returns the condition that a row is in one of the groups. Those that
// differ only in name share a term, since SQLite limits the number of terms.
func (s *Store) inGroups(groups []driver.RowGroup) (condition string, args []any) {
	names := map[driver.RowGroup][]any{}
	for _, group := range groups {
		name := group.To.Name
		group.To.Name = ""
		names[group] = append(names[group], name)
	}
	var terms []string
	for group, list := range names {
		term := "queue_kind = ? AND queue IN " + parameters(len(list))
		args = append(append(args, int16(group.To.Kind)), list...)
		if group.MinSize > 0 {
			term, args = term+" AND "+s.rowSize()+" >= ?", append(args, group.MinSize)
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, " OR "), args
}

// lockDue picks the rows of a claim without reading their bodies, and groups
// their ids by the number of earlier claims.
func (s *Store) lockDue(ctx context.Context, conn *sqlx.Conn, where string, args []any, limit int) (map[int][]uuid.UUID, error) {
	query := "SELECT id, claims, " + s.rowSize() + " FROM " + s.outboxBy("by_time") + where +
		" ORDER BY due_at LIMIT ? " + s.dialect.SQL.SkipLocked
	var id uuid.UUID
	var claims int
	var size, total int64
	due := map[int][]uuid.UUID{}
	return due, s.query(ctx, conn, query, append(args, limit), []any{&id, &claims, &size}, func() {
		if total += size; total <= claimBytes || len(due) == 0 {
			due[claims] = append(due[claims], id)
		}
	})
}

// readable decodes records, earliest first. A corrupt one must not hold up the
// others, so it is reported only when it is claimed without them.
func readable(claimed []Record) ([]driver.OutboxRow, error) {
	slices.SortFunc(claimed, func(a, b Record) int { return cmp.Compare(a.Due, b.Due) })
	var rows []driver.OutboxRow
	var corrupt []error
	for _, r := range claimed {
		if row, err := r.row(); err != nil {
			corrupt = append(corrupt, err)
		} else {
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return nil, errors.Join(corrupt...)
	}
	return rows, nil
}
