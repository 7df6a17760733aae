package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

// lookTimeout bounds a look for a wait that the transaction can do without.
const lookTimeout = time.Second

// timedOut stands in the column "timer" once the timer has won. All zeros mean that none can.
var timedOut = uuid.Max

// replanned returns the arguments for a statement on a table whose size swings.
func (s *Store) replanned(args ...any) []any { return append(slices.Clip(s.dialect.Replan), args...) }

// Park implements driver.Waits.
func (s *Store) Park(ctx context.Context, tx driver.Querier, wait driver.Wait) error {
	const statement = "INSERT INTO mats_waits (id, timer, stage, parts, size, body) VALUES (?, ?, ?, 0, 0, ?)"
	_, err := own{s, tx}.exec(ctx, statement, s.dialect.ID(wait.ID), s.dialect.ID(wait.Timer), wait.Stage, wait.Body)
	if err != nil && s.dialect.IsDuplicate(err) {
		return driver.ErrWaitExists
	}
	return s.failed("park the flow", err)
}

// AddPart implements driver.Waits.
func (s *Store) AddPart(ctx context.Context, tx driver.Querier, id uuid.UUID, part driver.Part) (parts int, size int64, err error) {
	var timer uuid.UUID
	waitID := s.dialect.ID(id)
	err = own{s, tx}.row(ctx, "SELECT timer, parts, size FROM mats_waits WHERE id = ? "+s.dialect.ForUpdate,
		s.replanned(waitID)...).Scan(&timer, &parts, &size)
	if errors.Is(err, sql.ErrNoRows) || timer == timedOut {
		return 0, 0, nil
	}
	if err == nil && parts < part.Branches {
		parts, size = parts+1, size+part.Size
		_, err = own{s, tx}.exec(ctx, "UPDATE mats_waits SET parts = ?, size = ? WHERE id = ?", s.replanned(parts, size, waitID)...)
		if err == nil {
			_, err = own{s, tx}.exec(ctx, "INSERT INTO mats_wait_parts (wait_id, branch, body) VALUES (?, ?, ?)", waitID, part.Branch, part.Body)
		}
	}
	return parts, size, s.failed("record an answer", err)
}

// LockWait implements driver.Waits.
func (s *Store) LockWait(ctx context.Context, tx driver.Querier, id uuid.UUID) (*driver.Wait, error) {
	if s.isSurelyAbsent(ctx, id) {
		return nil, nil
	}
	wait, parts, byID := &driver.Wait{ID: id}, 0, s.replanned(s.dialect.ID(id))
	err := own{s, tx}.row(ctx, "SELECT timer, stage, parts, body FROM mats_waits WHERE id = ? "+s.dialect.ForUpdate,
		byID...).Scan(&wait.Timer, &wait.Stage, &parts, &wait.Body)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err == nil && parts > 0 {
		// A locking read sees parts that are newer than the transaction's snapshot.
		err = own{s, tx}.list(ctx, &wait.Parts, "SELECT body FROM mats_wait_parts WHERE wait_id = ? ORDER BY branch "+s.dialect.ForUpdate, byID...)
	}
	if err != nil {
		return nil, s.failed("read a wait", err)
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
	if s.dialect.NoWait == "" || s.poolIsFull() {
		return false
	}
	// The caller holds a connection, and so must not wait its turn for another.
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var found int
	err := s.db.GetContext(ctx, &found, s.bind("SELECT 1 FROM mats_waits WHERE id = ? "+s.dialect.NoWait), s.dialect.ID(id))
	return errors.Is(err, sql.ErrNoRows)
}

// DecideWait implements driver.Waits.
func (s *Store) DecideWait(ctx context.Context, tx driver.Querier, wait *driver.Wait) error {
	verdict := uuid.Nil
	if wait.TimedOut {
		verdict = timedOut
	}
	_, err := own{s, tx}.exec(ctx, "UPDATE mats_waits SET timer = ? WHERE id = ?", s.replanned(s.dialect.ID(verdict), s.dialect.ID(wait.ID))...)
	if err == nil && wait.Timer != uuid.Nil {
		_, err = s.deleteBy(ctx, tx, "mats_outbox WHERE id", wait.Timer)
	}
	return s.failed("decide a wait", err)
}

// DeleteWait implements driver.Waits.
func (s *Store) DeleteWait(ctx context.Context, tx driver.Querier, wait *driver.Wait) error {
	deleted, err := s.deleteBy(ctx, tx, "mats_waits WHERE id", wait.ID)
	if err == nil && deleted == 0 {
		err = fmt.Errorf("%w: another has ended it", driver.ErrConflict)
	}
	if err == nil && len(wait.Parts) > 0 {
		_, err = s.deleteBy(ctx, tx, "mats_wait_parts WHERE wait_id", wait.ID)
	}
	if err == nil && wait.Timer != uuid.Nil {
		_, err = s.deleteBy(ctx, tx, "mats_outbox WHERE id", wait.Timer)
	}
	return s.failed("end a wait", err)
}

func (s *Store) deleteBy(ctx context.Context, tx driver.Querier, tableAndKey string, id uuid.UUID) (int64, error) {
	result, err := own{s, tx}.exec(ctx, "DELETE FROM "+tableAndKey+" = ?", s.replanned(s.dialect.ID(id))...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
