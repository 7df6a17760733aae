package sqlstore

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// queryRow runs a query with small arguments in one round trip, and scans its row if it has one.
func (s *Store) queryRow(ctx context.Context, tx driver.Querier, query string, args []any, dest ...any) (found bool, err error) {
	query, args = s.forOneTrip(tx, query, args)
	err = s.query(ctx, tx, query, args, dest, func() { found = true })
	return found, err
}

// execRow is queryRow for a statement that changes one row at most.
func (s *Store) execRow(ctx context.Context, tx driver.Querier, statement string, args []any) (changed bool, err error) {
	statement, args = s.forOneTrip(tx, statement, args)
	n, err := s.exec(ctx, tx, statement, args...)
	return n > 0, err
}

// forOneTrip spares a statement from being prepared where that would be done each
// time, or would fail behind a pooler.
func (s *Store) forOneTrip(tx driver.Querier, statement string, args []any) (string, []any) {
	if inline := s.dialect.Arguments.Inline; inline != nil {
		return inline(statement, args), nil
	}
	unprepared := s.site.Load().Unprepared
	if _, callers := tx.(driver.CallersTx); callers && len(unprepared) > 0 && args[0] != unprepared[0] {
		args = slices.Concat(unprepared, args)
	}
	return statement, args
}

// millis returns a time as it is stored, where 0 stands for the zero time.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// An instant scans what millis returns.
type instant time.Time

func (t *instant) Scan(value any) error {
	var stored sql.NullInt64
	err := stored.Scan(value)
	if *t = (instant{}); stored.Int64 != 0 {
		*t = instant(time.UnixMilli(stored.Int64))
	}
	return err
}
