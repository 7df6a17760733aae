package sqlstore

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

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
	return s.failed("record a blob", s.insertInbox(ctx, tx, blobRecords(keys), at.UnixMilli()))
}

// ForgetBlobs implements driver.SentBlobs.
func (s *Store) ForgetBlobs(ctx context.Context, keys []string) error {
	const statement = "DELETE FROM mats_inbox WHERE message_id = ? AND stage = ?"
	return s.failed("forget a blob", s.transact(ctx, s.dialect.BeginChore, func(conn *sqlx.Conn) error {
		for _, record := range blobRecords(keys) {
			if _, err := conn.ExecContext(ctx, s.bind(statement), s.replanned(s.dialect.ID(record.MessageID), record.Stage)...); err != nil {
				return err
			}
		}
		return nil
	}))
}
