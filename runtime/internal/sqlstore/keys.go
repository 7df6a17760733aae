package sqlstore

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

const (
	keyColumns = "wait_id, queue, head, tail, early"
	selectKey  = "SELECT " + keyColumns + " FROM mats_keys WHERE id = ? "
)

// KeySQL holds what is not standard in the statements for keyed flows.
type KeySQL struct {
	// KeepKey and ShiftLatest, if set, replace the ON CONFLICT clauses that lock a key's
	// row as it is, and that make the latest request the previous one.
	KeepKey, ShiftLatest string
	// Returning, if set, goes around a RETURNING clause that some servers are to ignore.
	Returning [2]string
	// Remember, if set, inserts an inbox key, and counts no row for one that is there.
	Remember string
	// TakeFree, if set, is TakeFreeKey as one statement, which follows BeforeTake in its transaction.
	TakeFree, BeforeTake string
	// EndFlow, if set, deletes a wait and then an idle key by their ids, and selects both counts.
	EndFlow string
}

func keyTargets(key *driver.Key) []any {
	return []any{&key.Wait, &key.Queue, &key.Head, &key.Tail, &key.Early}
}

// keyValues returns the arguments for keyColumns, and then the id.
func (s *Store) keyValues(key driver.Key) []any {
	return []any{s.id(key.Wait), s.id(key.Queue), key.Head, key.Tail, key.Early, s.id(key.ID)}
}

// LockKey implements driver.Keys. It begins with the insert, since a locking read of a
// row that is not there would lock nothing, or else a gap.
func (s *Store) LockKey(ctx context.Context, tx driver.Querier, initial driver.Key) (driver.Key, error) {
	upsert := "INSERT INTO mats_keys (" + keyColumns + ", id) VALUES (?, ?, ?, ?, ?, ?) " +
		cmp.Or(s.dialect.Keys.KeepKey, "ON CONFLICT (id) DO UPDATE SET early = mats_keys.early")
	key := driver.Key{ID: initial.ID}
	found, err := s.queryRow(ctx, tx, upsert+s.returning(keyColumns), s.keyValues(initial), keyTargets(&key)...)
	if err == nil && !found {
		_, err = s.queryRow(ctx, tx, selectKey+s.dialect.SQL.ForUpdate, []any{s.id(key.ID)}, keyTargets(&key)...)
	}
	return key, s.pool.Failed("lock a key", err)
}

// TakeFreeKey implements driver.Keys.
func (s *Store) TakeFreeKey(ctx context.Context, r driver.FreeKey) (taken bool, err error) {
	keys := &s.dialect.Keys
	if keys.TakeFree == "" {
		return false, nil
	}
	w := &r.Wait
	args := []any{
		s.id(r.Key.ID), s.id(w.ID), s.id(r.Key.Queue), s.id(r.Admitted.MessageID), r.Admitted.Stage, r.Handled.Stage, s.id(r.After),
		millis(w.Since), w.Stage, w.Body, w.Activity, w.Key, w.TraceID, traceHash(w.TraceID), s.id(uuid.Nil),
	}
	err = s.pool.Read(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
		result, err := s.dialect.Tx.ExecAfter(ctx, conn, sqltx.Statement{SQL: s.site.Load().Qualify(keys.TakeFree), Opening: []string{keys.BeforeTake}}, args)
		if err == nil {
			n, _ := result.RowsAffected()
			taken = n > 0
		}
		return err
	})
	return taken, s.pool.Failed("take a key", err)
}

// EndFlow implements driver.Keys.
func (s *Store) EndFlow(ctx context.Context, tx driver.Querier, wait *driver.Wait, key uuid.UUID) (freed bool, err error) {
	ids := s.replanned(s.id(wait.ID), s.id(key))
	if both := s.dialect.Keys.EndFlow; both != "" && len(wait.Parts) == 0 && wait.Timer == uuid.Nil {
		var ended bool
		if _, err = s.queryRow(ctx, tx, both, ids, &ended, &freed); err == nil && !ended {
			err = errWaitEnded
		}
	} else if err = s.DeleteWait(ctx, tx, wait); err != nil {
		return false, err
	} else {
		freed, err = s.execRow(ctx, tx, "DELETE FROM mats_keys WHERE wait_id = ? AND id = ? AND head = tail AND early = 0", ids)
	}
	return freed, s.pool.Failed("end a keyed flow", err)
}

// ReadKey implements driver.Keys.
func (s *Store) ReadKey(ctx context.Context, tx driver.Querier, id uuid.UUID) (driver.Key, error) {
	key := driver.Key{ID: id}
	_, err := s.queryRow(ctx, tx, selectKey, s.replanned(s.id(id)), keyTargets(&key)...)
	return key, s.pool.Failed("read a key", err)
}

// SaveKey implements driver.Keys.
func (s *Store) SaveKey(ctx context.Context, tx driver.Querier, key driver.Key) error {
	statement, args := "UPDATE mats_keys SET wait_id = ?, queue = ?, head = ?, tail = ?, early = ? WHERE id = ?", s.keyValues(key)
	if key.IsIdle() {
		statement, args = "DELETE FROM mats_keys WHERE id = ?", []any{s.id(key.ID)}
	}
	_, err := s.execRow(ctx, tx, statement, s.replanned(args...))
	return s.pool.Failed("save a key", err)
}

// SwapLatest implements driver.Latest.
func (s *Store) SwapLatest(ctx context.Context, tx driver.Querier, key driver.InboxKey, latest driver.DatedID) (driver.DatedID, error) {
	const columns = "previous, previous_at"
	upsert := "INSERT INTO mats_latest (message_id, stage, latest, recorded_at, " + columns + ") VALUES (?, ?, ?, ?, ?, 0) " +
		cmp.Or(s.dialect.Keys.ShiftLatest, `ON CONFLICT (message_id, stage) DO UPDATE SET previous = mats_latest.latest,
			previous_at = mats_latest.recorded_at, latest = excluded.latest, recorded_at = excluded.recorded_at`)
	args := []any{s.id(key.MessageID), key.Stage, s.id(latest.ID), millis(latest.At), s.id(uuid.Nil)}
	var previous driver.DatedID
	targets := []any{&previous.ID, (*instant)(&previous.At)}
	found, err := s.queryRow(ctx, tx, upsert+s.returning(columns), args, targets...)
	if err == nil && !found {
		_, err = s.queryRow(ctx, tx, "SELECT "+columns+" FROM mats_latest"+whereKey+" "+s.dialect.SQL.ForUpdate, s.keyArgs(key), targets...)
	}
	return previous, s.pool.Failed("record a request", err)
}

// SeenIn implements driver.Inbox.
func (s *Store) SeenIn(ctx context.Context, tx driver.Querier, key driver.InboxKey) (bool, error) {
	seen, err := s.queryRow(ctx, tx, "SELECT 1 FROM mats_inbox"+whereKey, s.keyArgs(key), new(int))
	return seen, s.pool.Failed("read the inbox", err)
}

// Remember implements driver.Inbox.
func (s *Store) Remember(ctx context.Context, tx driver.Querier, key driver.InboxKey, at time.Time) (isNew bool, err error) {
	statement := cmp.Or(s.dialect.Keys.Remember, InsertInbox+"VALUES (?, ?, ?) ON CONFLICT (message_id, stage) DO NOTHING")
	isNew, err = s.execRow(ctx, tx, statement, []any{s.id(key.MessageID), key.Stage, at.UnixMilli()})
	return isNew, s.pool.Failed("write to the inbox", err)
}

func (s *Store) returning(columns string) string {
	return s.dialect.Keys.Returning[0] + " RETURNING " + columns + s.dialect.Keys.Returning[1]
}
