package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

// lookTimeout bounds a look for a wait that the transaction can do without.
const lookTimeout = time.Second

// timedOut stands in the column "timer" once the timer has won. All zeros mean that none can.
var timedOut = uuid.Max

var errWaitEnded = fmt.Errorf("%w: another has ended it", driver.ErrConflict)

// Park implements driver.Waits.
func (s *Store) Park(ctx context.Context, tx driver.Querier, wait driver.Wait) error {
	const statement = "INSERT INTO mats_waits (id, timer, stage, parts, size, body, activity, flow_key, await_key, trace_id, trace_hash, since, due_at)" +
		" VALUES (?, ?, ?, 0, 0, ?, ?, ?, ?, ?, ?, ?, ?)"
	_, err := s.exec(ctx, tx, statement, s.id(wait.ID), s.id(wait.Timer), wait.Stage, wait.Body,
		wait.Activity, wait.Key, wait.AwaitKey, wait.TraceID, traceHash(wait.TraceID), millis(wait.Since), millis(wait.Due))
	if err != nil && s.pool.Is(err, sqlpool.ErrUniqueKey) {
		return driver.ErrWaitExists
	}
	return s.pool.Failed("park the flow", err)
}

// AddPart implements driver.Waits.
func (s *Store) AddPart(ctx context.Context, tx driver.Querier, id uuid.UUID, part driver.Part) (parts int, size int64, err error) {
	var timer uuid.UUID
	var found bool
	if add := s.dialect.SQL.AddPart; add != "" {
		args := s.replanned(part.Size, s.id(id), s.id(timedOut), part.Branches, part.Branch, part.Body)
		if found, err = s.queryRow(ctx, tx, add, args, &parts, &size); found || err != nil {
			return parts, size, s.pool.Failed("record an answer", err)
		}
	}
	err = s.query(ctx, tx, "SELECT timer, parts, size FROM mats_waits WHERE id = ? "+s.dialect.SQL.ForUpdate,
		s.replanned(s.id(id)), []any{&timer, &parts, &size}, func() { found = true })
	if err == nil && (!found || timer == timedOut) {
		return 0, 0, nil
	}
	if err == nil && parts < part.Branches {
		parts, size = parts+1, size+part.Size
		_, err = s.exec(ctx, tx, "UPDATE mats_waits SET parts = ?, size = ? WHERE id = ?", s.replanned(parts, size, s.id(id))...)
		if err == nil {
			_, err = s.exec(ctx, tx, "INSERT INTO mats_wait_parts (wait_id, branch, body) VALUES (?, ?, ?)", s.id(id), part.Branch, part.Body)
		}
	}
	return parts, size, s.pool.Failed("record an answer", err)
}

// LockWait implements driver.Waits.
func (s *Store) LockWait(ctx context.Context, tx driver.Querier, id uuid.UUID) (*driver.Wait, error) {
	if s.isSurelyAbsent(ctx, id) {
		return nil, nil
	}
	wait, byID, forUpdate := &driver.Wait{ID: id}, s.replanned(s.id(id)), s.dialect.SQL.ForUpdate
	var parts int
	var found bool
	err := s.query(ctx, tx, "SELECT timer, parts, body, "+infoColumns+" FROM mats_waits WHERE id = ? "+forUpdate,
		byID, append([]any{&wait.Timer, &parts, &wait.Body}, infoTargets(&wait.WaitInfo)...), func() { found = true })
	if err == nil && parts > 0 {
		// A locking read sees parts that are newer than the transaction's snapshot.
		var body []byte
		err = s.query(ctx, tx, "SELECT body FROM mats_wait_parts WHERE wait_id = ? ORDER BY branch "+forUpdate,
			byID, []any{&body}, func() { wait.Parts = append(wait.Parts, body) })
	}
	if err != nil || !found {
		return nil, s.pool.Failed("read a wait", err)
	}
	if wait.Timer == timedOut {
		wait.Timer, wait.TimedOut = uuid.Nil, true
	}
	return wait, nil
}

// isSurelyAbsent looks for a wait on another connection, so that a transaction does not
// hold a gap in which others need to park. A wait that an open transaction has parked
// or deleted is locked, and so is not taken for absent.
func (s *Store) isSurelyAbsent(ctx context.Context, id uuid.UUID) bool {
	if s.dialect.SQL.NoWait == "" || s.pool.IsFull() {
		return false
	}
	// The caller holds a connection, and so must not wait its turn for another.
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var found bool
	err := s.read(ctx, "SELECT 1 FROM mats_waits WHERE id = ? "+s.dialect.SQL.NoWait, []any{s.id(id)}, []any{&found}, nil)
	return err == nil && !found
}

// DecideWait implements driver.Waits.
func (s *Store) DecideWait(ctx context.Context, tx driver.Querier, wait *driver.Wait) error {
	verdict := uuid.Nil
	if wait.TimedOut {
		verdict = timedOut
	}
	_, err := s.exec(ctx, tx, "UPDATE mats_waits SET timer = ? WHERE id = ?", s.replanned(s.id(verdict), s.id(wait.ID))...)
	if err == nil && wait.Timer != uuid.Nil {
		_, err = s.deleteBy(ctx, tx, "mats_outbox WHERE id", wait.Timer)
	}
	return s.pool.Failed("decide a wait", err)
}

// DeleteWait implements driver.Waits.
func (s *Store) DeleteWait(ctx context.Context, tx driver.Querier, wait *driver.Wait) error {
	deleted, err := s.deleteBy(ctx, tx, "mats_waits WHERE id", wait.ID)
	if err == nil && deleted == 0 {
		err = errWaitEnded
	}
	if err == nil && len(wait.Parts) > 0 {
		_, err = s.deleteBy(ctx, tx, "mats_wait_parts WHERE wait_id", wait.ID)
	}
	if err == nil && wait.Timer != uuid.Nil {
		_, err = s.deleteBy(ctx, tx, "mats_outbox WHERE id", wait.Timer)
	}
	return s.pool.Failed("end a wait", err)
}

func (s *Store) deleteBy(ctx context.Context, tx driver.Querier, tableAndKey string, id uuid.UUID) (int64, error) {
	return s.exec(ctx, tx, "DELETE FROM "+tableAndKey+" = ?", s.replanned(s.id(id))...)
}
