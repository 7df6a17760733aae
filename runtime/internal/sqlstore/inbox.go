package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

// InsertInbox lacks only the rows.
const InsertInbox = "INSERT INTO mats_inbox (message_id, stage, recorded_at) "

const pruneRows = 1000

func (s *Store) insertInbox(ctx context.Context, to Execer, keys []driver.InboxKey, at int64) error {
	err := insert(ctx, s, to, InsertInbox, "", keys, func(key driver.InboxKey) []any {
		return []any{s.dialect.ID(key.MessageID), key.Stage, at}
	})
	if err != nil && s.dialect.IsDuplicate(err) {
		return mark(driver.ErrDuplicate, err)
	}
	return err
}

// getByKey runs a query whose parameters are a message id and a stage.
func (s *Store) getByKey(ctx context.Context, from getter, dest any, query string, key driver.InboxKey) error {
	return from.GetContext(ctx, dest, s.bind(query), s.replanned(s.dialect.ID(key.MessageID), key.Stage)...)
}

// Seen implements driver.Store.
func (s *Store) Seen(ctx context.Context, key driver.InboxKey) (seen bool, err error) {
	err = s.getByKey(ctx, s.db, &seen, "SELECT EXISTS (SELECT 1 FROM mats_inbox WHERE message_id = ? AND stage = ?)", key)
	return seen, s.failed("read the inbox", err)
}

// AddRuns implements driver.Store.
func (s *Store) AddRuns(ctx context.Context, key driver.InboxKey, delta int, now time.Time) (runs int, err error) {
	const add = "INSERT INTO mats_runs (message_id, stage, runs, recorded_at) VALUES (?, ?, ?, ?) "
	err = s.transact(ctx, s.dialect.BeginOwn, func(conn *sqlx.Conn) error {
		_, err := conn.ExecContext(ctx, s.bind(add+s.dialect.AddRuns), s.dialect.ID(key.MessageID), key.Stage, delta, now.UnixMilli())
		if err != nil {
			return err
		}
		return s.getByKey(ctx, conn, &runs, "SELECT runs FROM mats_runs WHERE message_id = ? AND stage = ?", key)
	})
	return runs, s.failed("count a run", err)
}

// Prune implements driver.Store.
func (s *Store) Prune(ctx context.Context, before time.Time) (more bool, err error) {
	const needed = `SELECT EXISTS (SELECT 1 FROM mats_inbox WHERE recorded_at < ?)
		OR EXISTS (SELECT 1 FROM mats_runs WHERE recorded_at < ?)`
	limit := before.UnixMilli()
	err = s.chore(ctx, needed, []any{limit, limit}, func(conn *sqlx.Conn) error {
		for _, table := range []string{"mats_inbox", "mats_runs"} {
			result, err := conn.ExecContext(ctx, s.bind(fmt.Sprintf(s.dialect.Prune, table)), limit, pruneRows)
			if err != nil {
				return err
			}
			n, err := result.RowsAffected()
			if err != nil {
				return err
			}
			more = more || n == pruneRows
		}
		return nil
	})
	return more && err == nil, s.failed("prune the inbox", err)
}
