package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// tx is a transaction begun by hand on a session. A *sql.Tx would cost a
// goroutine, and could not share a round trip between COMMIT and anything else.
type tx struct {
	store     *Store
	notBefore time.Time
	// opening, if set, takes the place of the dialect's Begin.
	opening string

	// These belong to the transaction's owner.
	loan      *loan // the latest
	abandoned error // set if a loan ended in the middle of a statement

	begun atomic.Bool
	// waitBegan and waitEnded frame the wait for a session.
	waitBegan, waitEnded atomic.Pointer[time.Time]

	// mu is held for the whole of each use of the session.
	mu        sync.Mutex
	sess      *session // while set, the transaction has a place at the gate
	reading   *rows    // the result that is still coming over the connection
	spoiled   error
	cancelled bool // a statement was, and may still be running on the server
	done      bool
	// discard says that the connection may have been changed for good.
	discard bool
	// These say whose statements the loans have run, and what those did.
	applicationRan, runtimeRan, settingsChanged bool
}

func (t *tx) Lend(ctx context.Context) driver.Loan {
	t.loan = &loan{tx: t, lentWith: ctx}
	t.loan.ctx, t.loan.cancel = context.WithCancel(ctx)
	return t.loan
}

func (t *tx) ReadCommitted() { t.opening = t.store.dialect.BeginReadCommitted }

func (t *tx) Acquire(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done || t.spoiled != nil { // Commit will tell
		return nil
	}
	return t.acquire(ctx)
}

func (t *tx) Waited() time.Duration {
	switch ended, began := t.waitEnded.Load(), t.waitBegan.Load(); {
	case began == nil:
		return 0
	case ended == nil:
		return time.Since(*began)
	default:
		return ended.Sub(*began)
	}
}

func (t *tx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if t.loan != nil && !t.loan.ended.Load() {
		_ = t.loan.End() // its error is recorded in t
	}
	if t.abandoned != nil {
		t.Rollback()
		return t.abandoned
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return sql.ErrTxDone
	}
	err := t.spoiled
	if err == nil {
		err = t.commit(ctx, changes, more)
	}
	if err != nil {
		t.abort(err)
		return err
	}
	t.done = true
	if t.sess != nil {
		t.release(t.sess)
	}
	return nil
}

func (t *tx) Rollback() {
	if t.loan != nil {
		t.loan.revoke()
	}
	rollback := func() {
		defer t.mu.Unlock()
		t.abort(t.spoiled)
	}
	if t.mu.TryLock() {
		rollback()
		return
	}
	// A statement is running, and has just been cancelled.
	go func() {
		t.mu.Lock()
		rollback()
	}()
}

// The methods below need t.mu held.

// acquire makes sure of a session, which may be in a transaction begun in advance.
func (t *tx) acquire(ctx context.Context) error {
	if t.sess != nil {
		return nil
	}
	t.waitBegan.Store(new(time.Now()))
	defer func() { t.waitEnded.Store(new(time.Now())) }()
	sess, err := t.store.enter(ctx, false)
	if err == nil && sess == nil {
		if sess, err = t.store.connect(ctx); err != nil {
			t.store.gate.leave(nil)
		}
	}
	if err != nil {
		return t.notBegun(err)
	}
	t.sess = sess
	if !t.store.site.Load().Pooled || sess.inTx() {
		return nil
	}
	// Only an open transaction shows that the pooler has had a connection to give.
	sess.began = time.Now()
	if err := t.store.sendFirst(ctx, func(ctx context.Context) error { return sess.exec(ctx, t.store.dialect.Begin) }); err != nil {
		sess.drop()
		t.release(nil)
		return t.notBegun(err)
	}
	return nil
}

// begin makes sure that the transaction is open.
func (t *tx) begin(ctx context.Context) error {
	opening, err := t.prepare(ctx)
	if err != nil || opening == nil {
		return err
	}
	if err := t.sess.exec(ctx, strings.Join(opening, "; ")); err != nil {
		t.sess.drop()
		t.release(nil)
		return t.notBegun(err)
	}
	t.begun.Store(true)
	return nil
}

// prepare gets a session, and returns the statements that must be sent on it
// before any other, if the transaction is not open yet.
func (t *tx) prepare(ctx context.Context) (opening []string, err error) {
	if t.sess != nil && t.begun.Load() {
		return nil, nil
	}
	if err := t.acquire(ctx); err != nil {
		return nil, err
	}
	switch sess, begin := t.sess, cmp.Or(t.opening, t.store.dialect.Begin); {
	case !sess.inTx():
		opening = []string{begin}
	case sess.began.Before(t.notBefore) || t.opening != "":
		opening = []string{"ROLLBACK", begin}
	default:
		t.begun.Store(true)
		return nil, nil
	}
	t.sess.began = time.Now()
	return opening, nil
}

// notBegun describes a failure to begin, which is never the message's fault.
func (t *tx) notBegun(err error) error {
	if errors.Is(err, driver.ErrNotBegun) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrNotBegun, mark(driver.ErrUnavailable, t.store.classify(err)))
}

// abort undoes the transaction. cause may be nil.
func (t *tx) abort(cause error) {
	t.done = true
	if t.sess == nil {
		return
	}
	t.closeRows()
	sess, tag := t.sess, t.sess.tag()
	if errors.Is(cause, driver.ErrUnavailable) {
		// The connection may work and yet be useless, as to a demoted primary.
		sess.drop()
		sess = nil
	} else {
		sess = sess.rollback()
	}
	t.release(sess)
	if sess == nil && t.cancelled && tag != "" {
		go t.store.interrupt(tag)
	}
}

// release gives up the place at the gate, and sess if it is still usable.
func (t *tx) release(sess *session) {
	if sess != nil && t.discard {
		sess.drop()
		sess = nil
	}
	t.sess = nil
	t.store.gate.leave(sess)
}

func (t *tx) closeRows() {
	if t.reading != nil {
		t.reading.detach()
	}
}

// spoil records the first failure, and returns err.
func (t *tx) spoil(err error) error {
	if t.spoiled == nil {
		t.spoiled = err
	}
	return err
}

// fail spoils the transaction with the error of a statement that ran under ctx.
func (t *tx) fail(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	t.cancelled = t.cancelled || cause != nil
	switch {
	case cause == nil:
		err = t.store.classify(err)
	case !errors.Is(err, cause):
		// Drivers cancel by breaking the connection, which must not pass for an outage.
		err = fmt.Errorf("statement cancelled: %w", cause)
	}
	if again := replayOf(ctx); again != nil && cause == nil {
		err = t.attribute(ctx, err, again)
	}
	return t.spoil(err)
}
