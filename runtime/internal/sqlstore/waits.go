package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

const deleteTimer = "DELETE FROM mats_outbox WHERE id = ?"

// replanned returns the arguments for a statement on a table whose size swings.
func (s *Store) replanned(args ...any) []any { return append(slices.Clip(s.dialect.Replan), args...) }

// Park implements driver.Waits.
func (s *Store) Park(ctx context.Context, tx driver.Querier, wait driver.Wait) error {
	const statement = "INSERT INTO mats_waits (id, timer, stage, parts, size, body) VALUES (?, ?, ?, 0, 0, ?)"
	_, err := tx.ExecContext(ctx, s.bind(statement), s.dialect.ID(wait.ID), s.dialect.ID(wait.Timer), wait.Stage, wait.Body)
	if err != nil && s.dialect.IsDuplicate(err) {
		return driver.ErrWaitExists
	}
	return s.failed("park the flow", err)
}

// AddPart implements driver.Waits.
func (s *Store) AddPart(ctx context.Context, tx driver.Querier, id uuid.UUID, branch int, body []byte, added int64) (parts int, size int64, err error) {
	waitID := s.dialect.ID(id)
	err = tx.QueryRowContext(ctx, s.bind("SELECT parts, size FROM mats_waits WHERE id = ? "+s.dialect.ForUpdate),
		s.replanned(waitID)...).Scan(&parts, &size)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, 0, nil
	}
	parts, size = parts+1, size+added
	if err == nil {
		_, err = tx.ExecContext(ctx, s.bind("UPDATE mats_waits SET parts = ?, size = ? WHERE id = ?"), s.replanned(parts, size, waitID)...)
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, s.bind("INSERT INTO mats_wait_parts (wait_id, branch, body) VALUES (?, ?, ?)"), waitID, branch, body)
	}
	return parts, size, s.failed("record an answer", err)
}

// Disarm implements driver.Waits.
func (s *Store) Disarm(ctx context.Context, tx driver.Querier, id uuid.UUID) error {
	var timer uuid.UUID
	waitID := s.dialect.ID(id)
	err := tx.GetContext(ctx, &timer, s.bind("SELECT timer FROM mats_waits WHERE id = ? "+s.dialect.ForUpdate), s.replanned(waitID)...)
	if errors.Is(err, sql.ErrNoRows) || err == nil && timer == uuid.Nil {
		return nil
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, s.bind("UPDATE mats_waits SET timer = ? WHERE id = ?"), s.replanned(s.dialect.ID(uuid.Nil), waitID)...)
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, s.bind(deleteTimer), s.replanned(s.dialect.ID(timer))...)
	}
	return s.failed("cancel a timeout", err)
}

// TakeWait implements driver.Waits.
func (s *Store) TakeWait(ctx context.Context, tx driver.Querier, id, timer uuid.UUID) (*driver.Wait, error) {
	wait, err := s.takeWait(ctx, tx, id, timer)
	return wait, s.failed("end a wait", err)
}

func (s *Store) takeWait(ctx context.Context, tx driver.Querier, id, timer uuid.UUID) (*driver.Wait, error) {
	wait, parts, byID := &driver.Wait{ID: id}, 0, s.replanned(s.dialect.ID(id))
	err := tx.QueryRowContext(ctx, s.bind("SELECT timer, stage, parts, body FROM mats_waits WHERE id = ? "+s.dialect.ForUpdate),
		byID...).Scan(&wait.Timer, &wait.Stage, &parts, &wait.Body)
	if errors.Is(err, sql.ErrNoRows) || err == nil && timer != uuid.Nil && timer != wait.Timer {
		return nil, nil
	}
	exec := func(statement string, args []any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, s.bind(statement), args...)
		}
	}
	exec("DELETE FROM mats_waits WHERE id = ?", byID)
	if wait.Timer != uuid.Nil {
		exec(deleteTimer, s.replanned(s.dialect.ID(wait.Timer)))
	}
	if parts > 0 && err == nil {
		// A locking read sees parts that are newer than the transaction's snapshot.
		err = tx.SelectContext(ctx, &wait.Parts, s.bind("SELECT body FROM mats_wait_parts WHERE wait_id = ? ORDER BY branch "+s.dialect.ForUpdate), byID...)
		exec("DELETE FROM mats_wait_parts WHERE wait_id = ?", byID)
	}
	if err != nil {
		return nil, err
	}
	return wait, nil
}
