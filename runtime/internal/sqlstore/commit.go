package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// A Pipeline commits in one round trip, and reports whether it has begun the next
// transaction. An error that leaves the outcome open wraps driver.ErrUnavailable, and
// one for a duplicate inbox key wraps driver.ErrDuplicate. That of the COMMIT itself
// goes through sqltx.AtCommit.
type Pipeline func(context.Context, *sql.Conn, Commit) (chained bool, err error)

// Commit is the work of a Pipeline, in the order of its fields.
type Commit struct {
	// Begin says that no transaction is open yet.
	Begin bool
	// Inbox keys are to be recorded at At, in Unix milliseconds.
	Inbox  []driver.InboxKey
	At     int64
	Outbox []Record
	// Chain asks for a new transaction after the commit.
	Chain bool
}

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
		return pipeline.commit(ctx, sess, changes, more)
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

func (p Pipeline) commit(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, more bool) error {
	c := Commit{
		Begin: !sess.InTx(), Inbox: sortedKeys(changes.Inbox), At: changes.At.UnixMilli(),
		Outbox: records(changes.Outbox), Chain: sess.WantsChain(more),
	}
	sess.Began = time.Now()
	chained, err := p(ctx, sess.Conn.Conn, c)
	switch {
	case err != nil || chained:
	case c.Chain: // committed, but the connection failed just after
		sess.Drop()
	default:
		sess.Began = time.Time{}
	}
	return err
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
