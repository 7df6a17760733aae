// Package replies brings the answer of a flow to whichever replica has its caller's socket.
// Each answer is stored, since that socket may be gone and its successor not yet there.
package replies

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/mats"
)

const (
	// Retention is how long an answer is kept. A client does not wait for longer.
	Retention = time.Hour
	// pruneSpan bounds one deletion, so that a backlog does not outlast the stage's time limit.
	pruneSpan = 15 * time.Minute
	// idsPerQuery keeps a query within every database's limit on arguments.
	idsPerQuery = 500
)

// An Answer is a reply or a failure. Its JSON is stored.
type Answer struct {
	Reply   json.RawMessage `json:"reply,omitempty"`
	Failure *mats.Failure   `json:"failure,omitempty"`
}

// Store keeps the answer to a call.
func Store(ctx context.Context, tx mats.Tx, id string, answer Answer) error {
	body, err := json.Marshal(answer)
	if err == nil {
		_, err = tx.ExecContext(ctx, tx.Rebind(`INSERT INTO mats_socket_replies (id, stored_at, body) VALUES (?, ?, ?)`), id, time.Now().UnixMilli(), body)
	}
	return err
}

// Prune deletes the oldest of the answers that are past their Retention.
func Prune(ctx context.Context, tx mats.Tx) error {
	var oldest sql.NullInt64
	if err := tx.GetContext(ctx, &oldest, `SELECT min(stored_at) FROM mats_socket_replies`); err != nil || !oldest.Valid {
		return err
	}
	before := min(time.Now().Add(-Retention).UnixMilli(), oldest.Int64+pruneSpan.Milliseconds())
	_, err := tx.ExecContext(ctx, tx.Rebind(`DELETE FROM mats_socket_replies WHERE stored_at < ?`), before)
	return err
}

// load calls found for each of the ids that has a stored answer.
func load(ctx context.Context, db *sqlx.DB, ids []string, found func(id string, answer Answer)) error {
	for some := range slices.Chunk(ids, idsPerQuery) {
		if err := loadChunk(ctx, db, some, found); err != nil {
			return err
		}
	}
	return nil
}

func loadChunk(ctx context.Context, db *sqlx.DB, ids []string, found func(id string, answer Answer)) error {
	query, args, err := sqlx.In(`SELECT id, body FROM mats_socket_replies WHERE id IN (?)`, ids)
	if err != nil {
		return err
	}
	rows, err := db.QueryContext(ctx, db.Rebind(query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		var body []byte
		var answer Answer
		if err := rows.Scan(&id, &body); err != nil {
			return err
		}
		if err := json.Unmarshal(body, &answer); err != nil {
			return err
		}
		found(id, answer)
	}
	return rows.Err()
}
