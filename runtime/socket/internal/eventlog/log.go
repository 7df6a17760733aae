// Package eventlog keeps the latest events of a topic in the database. The broker gives each
// replica its events in an order of its own, so a client's place would mean nothing to another
// replica. The log gives them all one order.
package eventlog

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// These bound what can be replayed.
const (
	MaxEvents = 10_000
	MaxBytes  = 16 << 20
	Retention = time.Hour
)

// A Log is the name of one topic's events in the table.
type Log string

// Append adds an event under an id that no other has, and returns its number. Of two
// transactions that append at once, one fails.
func (l Log) Append(ctx context.Context, tx mats.Tx, id string, body []byte) (seq int64, err error) {
	if seq, err = l.last(ctx, tx); err != nil {
		return 0, err
	}
	return seq + 1, l.insert(ctx, tx, seq+1, id, body)
}

// begin gives an empty log a row numbered 0, which is no event but the place before the first.
func (l Log) begin(ctx context.Context, db mats.Tx) error {
	return l.insert(ctx, db, 0, rand.Text(), []byte("null"))
}

func (l Log) insert(ctx context.Context, db mats.Tx, seq int64, id string, body []byte) error {
	const insert = `INSERT INTO mats_socket_events (log, seq, id, stored_at, body) VALUES (?, ?, ?, ?, ?)`
	_, err := db.ExecContext(ctx, db.Rebind(insert), string(l), seq, id, time.Now().UnixMilli(), body)
	return err
}

// Prune deletes the events that are too many or too old. It keeps the newest of those, since
// that is the place of a client which has missed all the others.
func (l Log) Prune(ctx context.Context, tx mats.Tx) error {
	last, err := l.last(ctx, tx)
	if err != nil {
		return err
	}
	var expired int64
	const query = `SELECT coalesce(max(seq), 0) FROM mats_socket_events WHERE log = ? AND stored_at < ?`
	if err := tx.GetContext(ctx, &expired, tx.Rebind(query), string(l), time.Now().Add(-Retention).UnixMilli()); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, tx.Rebind(`DELETE FROM mats_socket_events WHERE log = ? AND seq < ?`), string(l), max(expired, last-MaxEvents))
	return err
}

func (l Log) last(ctx context.Context, db mats.Tx) (seq int64, err error) {
	err = db.GetContext(ctx, &seq, db.Rebind(`SELECT coalesce(max(seq), 0) FROM mats_socket_events WHERE log = ?`), string(l))
	return seq, err
}
