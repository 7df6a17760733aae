package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Commit is the work of a Dialect's Pipeline, in the order of its fields.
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

// commit needs t.mu held.
func (t *tx) commit(ctx context.Context, changes driver.Changes, more bool) error {
	if t.sess == nil && len(changes.Inbox) == 0 && len(changes.Outbox) == 0 {
		return nil
	}
	c := Commit{Inbox: sortedKeys(changes.Inbox), At: changes.At.UnixMilli(), Outbox: records(changes.Outbox)}
	var err error
	if t.store.dialect.Pipeline != nil {
		err = t.commitPipelined(ctx, c, more)
	} else {
		err = t.commitStepwise(ctx, c)
	}
	if err != nil && ctx.Err() != nil {
		err = mark(driver.ErrUnavailable, err) // the COMMIT may have got through
	}
	return t.store.failed("commit", err)
}

func (t *tx) commitPipelined(ctx context.Context, c Commit, more bool) error {
	if t.sess == nil {
		if err := t.acquire(ctx); err != nil {
			return t.notBegun(err)
		}
	}
	sess := t.sess
	c.Begin = !sess.inTx()
	c.Chain = t.store.gate.wantsChain(sess, more)
	sess.began = time.Now()
	chained, err := t.store.dialect.Pipeline(ctx, sess.conn.Conn, c)
	switch {
	case err != nil || chained:
	case c.Chain: // committed, but the connection failed just after
		sess.drop()
		t.release(nil)
	default:
		sess.began = time.Time{}
	}
	return err
}

func (t *tx) commitStepwise(ctx context.Context, c Commit) error {
	if err := t.begin(ctx); err != nil {
		return err
	}
	s, sess := t.store, t.sess
	if err := sess.exec(ctx, s.dialect.Verify...); err != nil {
		return mark(ErrTxEnded, err)
	}
	if err := s.insertInbox(ctx, sess.conn, c.Inbox, c.At); err != nil {
		return err
	}
	if err := s.insertOutbox(ctx, sess.conn, c.Outbox, ""); err != nil {
		return err
	}
	if err := sess.exec(ctx, s.dialect.Commit...); err != nil {
		return err
	}
	sess.began = time.Time{}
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
