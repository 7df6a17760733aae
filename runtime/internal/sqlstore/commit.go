package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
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
	// Qualify names the schema in a statement. Its results are cached.
	Qualify func(statement string) string
}

// AtCommit marks an error as that of the COMMIT itself, where the application's
// deferred constraints are checked, and not of the runtime's statements before it.
func AtCommit(err error) error { return commitError{err} }

type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// commit needs t.mu held.
func (t *tx) commit(ctx context.Context, changes driver.Changes, more bool) error {
	if t.sess == nil && len(changes.Inbox) == 0 && len(changes.Outbox) == 0 {
		return nil
	}
	c := Commit{Inbox: sortedKeys(changes.Inbox), At: changes.At.UnixMilli(), Outbox: records(changes.Outbox)}
	if err := t.acquire(ctx); err != nil {
		return err
	}
	var err error
	if t.store.dialect.Pipeline != nil {
		err = t.commitPipelined(ctx, c, more)
	} else {
		err = t.commitStepwise(ctx, c)
	}
	if err == nil || errors.Is(err, driver.ErrNotBegun) {
		return err
	}
	if ctx.Err() != nil {
		err = mark(driver.ErrUnavailable, err) // the COMMIT may have got through
	}
	err = t.store.failed("commit", err)
	if _, atCommit := errors.AsType[commitError](err); atCommit && t.applicationRan {
		// A database finds some conflicts only now, and does not say over which rows.
		if !t.runtimeRan || !errors.Is(err, driver.ErrConflict) {
			return err
		}
	}
	return t.attribute(ctx, err, func(ctx context.Context, to Execer) error { return t.store.record(ctx, to, c) })
}

// record inserts the rows of a commit.
func (s *Store) record(ctx context.Context, to Execer, c Commit) error {
	if err := s.insertInbox(ctx, to, c.Inbox, c.At); err != nil {
		return err
	}
	return s.insertOutbox(ctx, to, c.Outbox, "")
}

// qualified is qualify for the few statements that every commit sends.
func (s *Store) qualified(statement string) string {
	if cached, ok := s.statements.Load(statement); ok {
		return cached.(string)
	}
	qualified := s.qualify(statement)
	if qualified != statement { // else the site is not known yet
		s.statements.Store(statement, qualified)
	}
	return qualified
}

func (t *tx) commitPipelined(ctx context.Context, c Commit, more bool) error {
	c.Qualify = t.store.qualified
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
	if err := s.record(ctx, sess.conn, c); err != nil {
		return err
	}
	if err := sess.exec(ctx, s.dialect.Commit...); err != nil {
		return AtCommit(err)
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
