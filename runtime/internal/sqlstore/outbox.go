package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	claimRows = 256
	// claimBytes bounds a claim, except that it always has room for one row.
	claimBytes = 16 << 20
	deleteRows = 500
)

func (s *Store) insertOutbox(ctx context.Context, to Execer, rows []Record, tail string) error {
	return insert(ctx, s, to, InsertOutbox, tail, rows, func(r Record) []any { return r.Values(s.dialect.ID) })
}

// Enqueue implements driver.Store.
func (s *Store) Enqueue(ctx context.Context, tx driver.Querier, rows []driver.OutboxRow) error {
	return s.failed("write to the outbox", s.insertOutbox(ctx, tx, records(rows), s.dialect.SkipTaken))
}

// Claim implements driver.Store.
func (s *Store) Claim(ctx context.Context, fabric string, selected driver.Selection, now time.Time, lease func(claims int) time.Duration) ([]driver.OutboxRow, error) {
	where, args := s.whereDue(fabric, selected, now)
	needed := "SELECT EXISTS (SELECT 1 FROM mats_outbox" + where + ")"
	update := cmp.Or(s.dialect.UpdateOutbox, "UPDATE mats_outbox") + " SET claims = claims + 1, due_at = ?"
	var claimed []Record
	err := s.chore(ctx, needed, args, func(conn *sqlx.Conn) error {
		due, err := s.lockDue(ctx, conn, where, args, min(cmp.Or(selected.Limit, claimRows), claimRows))
		if err != nil {
			return err
		}
		for claims, ids := range due {
			if claimed, err = s.appendRecords(ctx, conn, claimed, ids); err != nil {
				return err
			}
			until := now.Add(lease(claims)).UnixMilli()
			if err := s.execOn(ctx, conn, ids, update, until); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, s.failed("claim outbox rows", err)
	}
	return readable(claimed)
}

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
	size := "length(headers) + length(body)"
	if s.dialect.SelectDue != "" { // such a dialect keeps it in a column
		size = "size"
	}
	var terms []string
	for group, list := range names {
		term := "queue_kind = ? AND queue IN (?" + strings.Repeat(", ?", len(list)-1) + ")"
		args = append(append(args, int16(group.To.Kind)), list...)
		if group.MinSize > 0 {
			term, args = term+" AND "+size+" >= ?", append(args, group.MinSize)
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, " OR "), args
}

// lockDue picks the rows of a claim without reading their bodies, and groups
// their ids by the number of earlier claims.
func (s *Store) lockDue(ctx context.Context, conn *sqlx.Conn, where string, args []any, limit int) (map[int][]uuid.UUID, error) {
	query := cmp.Or(s.dialect.SelectDue, "SELECT id, claims, length(headers) + length(body) FROM mats_outbox") +
		where + " ORDER BY due_at LIMIT ? "
	rows, err := conn.QueryContext(ctx, s.bind(query+s.dialect.SkipLocked), append(args, limit)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	due := map[int][]uuid.UUID{}
	for total := 0; rows.Next(); {
		var id uuid.UUID
		var claims, size int
		if err := rows.Scan(&id, &claims, &size); err != nil {
			return nil, err
		}
		if total += size; total > claimBytes && len(due) > 0 {
			break
		}
		due[claims] = append(due[claims], id)
	}
	return due, cmp.Or(rows.Close(), rows.Err())
}

func (s *Store) appendRecords(ctx context.Context, conn *sqlx.Conn, to []Record, ids []uuid.UUID) ([]Record, error) {
	condition, args := s.dialect.AnyID(ids)
	rows, err := conn.QueryContext(ctx, s.bind("SELECT "+outboxColumns+" FROM mats_outbox WHERE "+condition), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r Record
		if err := rows.Scan(r.targets()...); err != nil {
			return nil, err
		}
		to = append(to, r)
	}
	return to, rows.Err()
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

// NextDue implements driver.Store.
func (s *Store) NextDue(ctx context.Context, fabric string) (time.Time, error) {
	const query = "SELECT due_at FROM mats_outbox WHERE fabric = ? ORDER BY due_at LIMIT 1"
	var due int64
	err := s.db.GetContext(ctx, &due, s.bind(query), s.replanned(fabric)...)
	if errors.Is(err, sql.ErrNoRows) {
		return time.Time{}, nil
	}
	return time.UnixMilli(due), s.failed("read the outbox", err)
}

// Overdue implements driver.Store.
func (s *Store) Overdue(ctx context.Context, fabric string, now, horizon time.Time) (driver.Overdue, error) {
	const query = "SELECT count(*), coalesce(min(due_at), 0), coalesce(max(claims), 0) FROM mats_outbox" +
		" WHERE fabric = ? AND due_at <= ? AND (due_at <= ? OR claims > 1)"
	var overdue driver.Overdue
	var due int64
	row := s.db.QueryRowContext(ctx, s.bind(query), s.replanned(fabric, horizon.UnixMilli(), now.UnixMilli())...)
	if err := row.Scan(&overdue.Rows, &due, &overdue.MostClaims); err != nil || overdue.Rows == 0 {
		return driver.Overdue{}, s.failed("read the outbox", err)
	}
	overdue.EarliestDue = time.UnixMilli(due)
	return overdue, nil
}

// Delete implements driver.Store.
func (s *Store) Delete(ctx context.Context, ids []uuid.UUID) error {
	if len(ids) == 0 {
		return nil
	}
	return s.failed("delete outbox rows", s.transact(ctx, s.dialect.BeginChore, func(conn *sqlx.Conn) error {
		for chunk := range slices.Chunk(ids, deleteRows) {
			if err := s.deleteOutbox(ctx, conn, chunk); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (s *Store) deleteOutbox(ctx context.Context, conn *sqlx.Conn, ids []uuid.UUID) error {
	if s.dialect.DeleteOutbox == nil {
		return s.execOn(ctx, conn, ids, "DELETE FROM mats_outbox")
	}
	_, err := conn.ExecContext(ctx, s.dialect.DeleteOutbox(ids))
	return err
}

// execOn runs a statement on the outbox rows with the given ids.
func (s *Store) execOn(ctx context.Context, conn *sqlx.Conn, ids []uuid.UUID, statement string, args ...any) error {
	condition, idArgs := s.dialect.AnyID(ids)
	_, err := conn.ExecContext(ctx, s.bind(statement+" WHERE "+condition), append(args, idArgs...)...)
	return err
}
