package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// A Pipeline is sqltx.Committer's Commit in one round trip. An error that leaves the
// outcome open wraps driver.ErrUnavailable, and one for a duplicate inbox key wraps
// driver.ErrDuplicate.
type Pipeline func(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, more bool) error

// committer implements sqltx.Committer.
type committer struct{ store *Store }

func (c committer) Record(ctx context.Context, conn *sqlx.Conn, changes driver.Changes) error {
	if err := c.store.insertInbox(ctx, conn, sortedKeys(changes.Inbox), changes.At); err != nil {
		return err
	}
	return c.store.insertOutbox(ctx, conn, changes.Outbox, "")
}

func (c committer) Commit(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, more bool) error {
	if pipeline := c.store.site.Load().Pipeline; pipeline != nil {
		changes.Inbox = sortedKeys(changes.Inbox)
		return pipeline(ctx, sess, changes, more)
	}
	dialect := &c.store.dialect
	if !sess.InTx() {
		if err := sess.Begin(ctx, dialect.Tx.Begin); err != nil {
			return err
		}
	}
	if err := sess.Exec(ctx, dialect.SQL.Verify...); err != nil {
		return sqlpool.Mark(sqltx.ErrTxEnded, err)
	}
	if err := c.Record(ctx, sess.Conn, changes); err != nil {
		return err
	}
	if err := sess.Exec(ctx, dialect.SQL.Commit...); err != nil {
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
