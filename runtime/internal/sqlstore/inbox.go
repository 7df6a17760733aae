package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// InsertInbox lacks only the rows.
const InsertInbox = "INSERT INTO mats_inbox (message_id, stage, recorded_at) "

const (
	pruneRows  = 1000
	whereKey   = " WHERE message_id = ? AND stage = ?"
	selectRuns = "SELECT runs FROM mats_runs" + whereKey
)

// keyArgs returns the arguments for whereKey.
func (s *Store) keyArgs(key driver.InboxKey) []any {
	return s.replanned(s.id(key.MessageID), key.Stage)
}

func (s *Store) insertInbox(ctx context.Context, to Execer, keys []driver.InboxKey, at time.Time) error {
	err := insert(ctx, s, to, InsertInbox, "", keys, func(key driver.InboxKey) []any {
		return []any{s.id(key.MessageID), key.Stage, at.UnixMilli()}
	})
	if err != nil && s.pool.Is(err, sqlpool.ErrUniqueKey) {
		return sqlpool.Mark(driver.ErrDuplicate, err)
	}
	return err
}

// Seen implements driver.Inbox.
func (s *Store) Seen(ctx context.Context, key driver.InboxKey) (seen bool, err error) {
	err = s.read(ctx, "SELECT EXISTS (SELECT 1 FROM mats_inbox"+whereKey+")", s.keyArgs(key), []any{&seen}, nil)
	return seen, s.pool.Failed("read the inbox", err)
}

// ReadLatest implements driver.Latest.
func (s *Store) ReadLatest(ctx context.Context, tx driver.Querier, name driver.InboxKey) (id uuid.UUID, err error) {
	_, err = s.queryRow(ctx, tx, "SELECT latest FROM mats_latest"+whereKey, s.keyArgs(name), &id)
	return id, s.pool.Failed("read the latest id", err)
}

// Prune implements driver.Inbox.
func (s *Store) Prune(ctx context.Context, before time.Time) (more bool, err error) {
	const needed = `SELECT EXISTS (SELECT 1 FROM mats_inbox WHERE recorded_at < ?)
		OR EXISTS (SELECT 1 FROM mats_runs WHERE recorded_at < ?)
		OR EXISTS (SELECT 1 FROM mats_latest WHERE recorded_at < ?)`
	limit := before.UnixMilli()
	err = s.chore(ctx, needed, []any{limit, limit, limit}, func(ctx context.Context, conn *sqlx.Conn) error {
		for _, table := range []string{"mats_inbox", "mats_runs", "mats_latest"} {
			n, err := s.exec(ctx, conn, fmt.Sprintf(s.dialect.SQL.Prune, table), limit, pruneRows)
			if err != nil {
				return err
			}
			more = more || n == pruneRows
		}
		return nil
	})
	return more && err == nil, s.pool.Failed("prune the inbox", err)
}

// Runs implements driver.Runs.
func (s *Store) Runs(ctx context.Context, key driver.InboxKey) (runs int, err error) {
	err = s.read(ctx, selectRuns, s.keyArgs(key), []any{&runs}, nil)
	return runs, s.pool.Failed("read a count of runs", err)
}

// AddRuns implements driver.Runs.
func (s *Store) AddRuns(ctx context.Context, key driver.InboxKey, delta int, now time.Time) (runs int, err error) {
	add := "INSERT INTO mats_runs (message_id, stage, runs, recorded_at) VALUES (?, ?, ?, ?) " + cmp.Or(s.dialect.SQL.AddRuns,
		"ON CONFLICT (message_id, stage) DO UPDATE SET runs = mats_runs.runs + excluded.runs, recorded_at = excluded.recorded_at")
	err = s.write(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
		if _, err := s.exec(ctx, conn, add, s.id(key.MessageID), key.Stage, delta, now.UnixMilli()); err != nil {
			return err
		}
		return s.query(ctx, conn, selectRuns, s.keyArgs(key), []any{&runs}, nil)
	})
	return runs, s.pool.Failed("count a run", err)
}

// blobRecords returns the inbox keys that stand for blobs. No stage has such a name.
func blobRecords(keys []string) []driver.InboxKey {
	records := make([]driver.InboxKey, len(keys))
	for i, key := range keys {
		records[i] = driver.InboxKey{Stage: "~blob", MessageID: uuid.NewSHA1(uuid.Nil, []byte(key))}
	}
	return records
}

// RecordBlobs implements driver.SentBlobs.
func (s *Store) RecordBlobs(ctx context.Context, tx driver.Querier, keys []string, at time.Time) error {
	return s.pool.Failed("record a blob", s.insertInbox(ctx, tx, blobRecords(keys), at))
}

// ForgetBlobs implements driver.SentBlobs.
func (s *Store) ForgetBlobs(ctx context.Context, keys []string) error {
	return s.pool.Failed("forget a blob", s.chore(ctx, "", nil, func(ctx context.Context, conn *sqlx.Conn) error {
		for _, record := range blobRecords(keys) {
			if _, err := s.exec(ctx, conn, "DELETE FROM mats_inbox"+whereKey, s.keyArgs(record)...); err != nil {
				return err
			}
		}
		return nil
	}))
}

// A Pipeline sends a commit in one round trip.
type Pipeline interface {
	// Commit is as for sqltx.Committer. An error that leaves the outcome open wraps
	// driver.ErrUnavailable, and one for a duplicate inbox key wraps driver.ErrDuplicate.
	Commit(ctx context.Context, sess *sqlpool.Session, steps []sqlpool.Step, more bool) error
	// Steps returns the statements that write the changes and commit.
	Steps(changes driver.Changes) []sqlpool.Step
}

// Steps implements sqltx.Committer.
func (s *Store) Steps(changes driver.Changes) []sqlpool.Step {
	changes.Inbox = sortedKeys(changes.Inbox)
	return s.site.Load().Pipeline.Steps(changes)
}

// Record implements sqltx.Committer.
func (s *Store) Record(ctx context.Context, conn *sqlx.Conn, changes driver.Changes) error {
	if err := s.insertInbox(ctx, conn, sortedKeys(changes.Inbox), changes.At); err != nil {
		return err
	}
	return s.insertOutbox(ctx, conn, changes.Outbox, "")
}

// Commit implements sqltx.Committer.
func (s *Store) Commit(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, more bool) error {
	if pipeline := s.site.Load().Pipeline; pipeline != nil {
		return pipeline.Commit(ctx, sess, s.Steps(changes), more)
	}
	if !sess.InTx() {
		if err := sess.Begin(ctx, s.dialect.Tx.Begin); err != nil {
			return err
		}
	}
	if err := sess.Exec(ctx, s.dialect.SQL.Verify...); err != nil {
		return sqlpool.Mark(sqltx.ErrTxEnded, err)
	}
	if err := s.Record(ctx, sess.Conn, changes); err != nil {
		return err
	}
	if err := sess.Exec(ctx, s.dialect.SQL.Commit...); err != nil {
		return sqltx.AtCommit(err)
	}
	sess.Began = time.Time{}
	return nil
}

// sortedKeys gives all transactions one order of locking, so that overlapping
// batches cannot deadlock.
func sortedKeys(keys []driver.InboxKey) []driver.InboxKey {
	if len(keys) < 2 {
		return keys
	}
	return slices.SortedFunc(slices.Values(keys), func(a, b driver.InboxKey) int {
		return cmp.Or(bytes.Compare(a.MessageID[:], b.MessageID[:]), cmp.Compare(a.Stage, b.Stage))
	})
}
