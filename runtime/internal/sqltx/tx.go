// Package sqltx implements driver.Tx: a transaction that begins on first use, and
// that application code can use but can neither end nor keep.
package sqltx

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

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

const interruptTimeout = 10 * time.Second

var errLockWait = fmt.Errorf("%w: it waited too long for a lock", driver.ErrConflict)

// A Dialect says how a kind of database begins and stops the work of a transaction.
type Dialect struct {
	// Name is set by a dialect that needs [LoanOf].
	Name string
	// MySQLSyntax says that there are backslashes in all strings, # comments, and no dollar
	// quotes. Otherwise quotes and comments are SQL's own, with PostgreSQL's additions.
	MySQLSyntax bool
	// Begin begins a transaction for application code. It may use sqlpool.SessionName.
	Begin string
	// BeginReadCommitted, if set, is Begin for Tx.ReadCommitted. It is needed where
	// a higher level fails a locking read of a row that has changed.
	BeginReadCommitted string
	// LimitLockWaits, if set, limits an open transaction's waits to %d milliseconds, and
	// IsLockTimeout knows the error.
	LimitLockWaits string
	IsLockTimeout  func(error) bool
	// BeginOwn begins a durable transaction of the store's own, in which each statement
	// sees the latest commits, whatever the database's default.
	BeginOwn []string
	// ExecAfter, if set, is the Sender for a statement that can open its transaction and send a
	// commit, provided that CanFollow its arguments.
	ExecAfter func(ctx context.Context, conn *sqlx.Conn, s Statement, args []any) (sql.Result, error)
	CanFollow func(args []any) bool
	// Interrupt is for a server that goes on with a statement, and keeps its locks,
	// after the connection is closed. It stops the one that starts with tag.
	Interrupt func(ctx context.Context, db *sqlx.DB, tag string) error
}

// A Committer writes the runtime's rows at the end of a transaction.
type Committer interface {
	// Record inserts the changes.
	Record(ctx context.Context, conn *sqlx.Conn, changes driver.Changes) error
	// Commit inserts the changes and commits, after beginning if the session is in no
	// transaction. It passes an error of the COMMIT itself through AtCommit.
	Commit(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, more bool) error
	// Steps returns what Commit sends in an open transaction. It is needed only with ExecAfter.
	Steps(changes driver.Changes) []sqlpool.Step
}

// A Manager makes the transactions of one store.
type Manager struct {
	Pool      *sqlpool.Pool
	Dialect   Dialect
	Committer Committer

	// replayedAt is when a replay worked, with none failing since.
	replayedAt atomic.Pointer[time.Time]
	// overlapPausedUntil is in Unix nanoseconds.
	overlapPausedUntil atomic.Int64
}

// Begin implements driver.Transactions.
func (m *Manager) Begin(notBefore time.Time) driver.Tx {
	return &tx{manager: m, request: request{created: time.Now(), notBefore: notBefore}}
}

// tx is a transaction begun by hand on a session. A *sql.Tx would cost a
// goroutine, and could not share a round trip between COMMIT and anything else.
type tx struct {
	manager *Manager
	request

	// These belong to the transaction's owner.
	loan      *Loan // the latest
	abandoned error // set if a loan ended in the middle of a statement

	begun atomic.Bool
	// copying is set during a Copy, and refusedInCopy by a statement that came meanwhile.
	copying, refusedInCopy atomic.Bool
	// waitBegan and waitEnded frame the wait for a session.
	waitBegan, waitEnded atomic.Pointer[time.Time]

	// mu is held for the whole of each use of the session.
	mu      sync.Mutex
	sess    *sqlpool.Session
	reading openResult // the result that is still coming over the connection
	history history
	spoiled error
	done    bool
	// couldSendCommit says so of its first statement.
	couldSendCommit bool
}

// A request is what a transaction's owner has asked for, before using it.
type request struct {
	created, notBefore time.Time
	// opening, if set, takes the place of the dialect's Begin.
	opening   string
	lockWait  time.Duration
	beginNext func()
}

func (t *tx) Lend(ctx context.Context) driver.Loan {
	t.loan = &Loan{tx: t, lentWith: ctx}
	t.loan.ctx, t.loan.cancel = context.WithCancel(ctx)
	return t.loan
}

func (t *tx) ReadCommitted() { t.opening = t.manager.Dialect.BeginReadCommitted }

func (t *tx) LimitLockWaits(d time.Duration) {
	if t.manager.Dialect.LimitLockWaits != "" {
		t.lockWait = d
	}
}

func (t *tx) Acquire(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done || t.spoiled != nil { // Commit will tell
		return nil
	}
	return t.acquire(ctx, false)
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
	if err := t.commit(ctx, changes, more); err != nil {
		t.abort(err)
		return err
	}
	t.done = true
	t.release()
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

func (t *tx) commit(ctx context.Context, changes driver.Changes, more bool) error {
	if t.spoiled != nil || t.sess == nil && len(changes.Inbox) == 0 && len(changes.Outbox) == 0 {
		return t.spoiled
	}
	if err := t.acquire(ctx, false); err != nil {
		return err
	}
	err := t.offerCommit(ctx, changes, more)
	if errors.Is(err, sqlpool.ErrNotSent) {
		err = t.manager.Committer.Commit(ctx, t.sess, changes, more)
	}
	if err == nil || errors.Is(err, driver.ErrNotBegun) {
		return err
	}
	return t.commitFailed(ctx, t.markLockTimeout(err), changes)
}

// acquire makes sure of a session.
func (t *tx) acquire(ctx context.Context, sendsCommit bool) (err error) {
	if t.sess != nil {
		return nil
	}
	t.waitBegan.Store(new(time.Now().Add(-t.Waited()))) // It may have had a session, and given that back.
	t.waitEnded.Store(nil)
	defer func() { t.waitEnded.Store(new(time.Now())) }()
	if t.sess, err = t.manager.Pool.Acquire(ctx, sendsCommit); err != nil {
		return err
	}
	if t.manager.Pool.Route.Load().Pooled && !t.sess.InTx() {
		// Only an open transaction shows that the pooler has had a connection to give.
		return t.begin(ctx, t.manager.Dialect.Begin)
	}
	return nil
}

// prepare gets a session, and returns the statements that must be sent on it
// before any other, if the transaction is not open yet.
func (t *tx) prepare(ctx context.Context) (opening []string, err error) {
	if t.sess != nil && t.begun.Load() {
		return nil, nil
	}
	if err := t.acquire(ctx, false); err != nil {
		return nil, err
	}
	switch begin := cmp.Or(t.opening, t.manager.Dialect.Begin); {
	case !t.sess.InTx():
		opening = []string{begin}
	case t.sess.Began.Before(t.notBefore) || t.opening != "":
		opening = []string{"ROLLBACK", begin}
	}
	if t.lockWait > 0 {
		opening = append(opening, fmt.Sprintf(t.manager.Dialect.LimitLockWaits, max(1, t.lockWait.Milliseconds())))
	}
	return opening, nil
}

// begin sends the statements that open the transaction, in one round trip.
func (t *tx) begin(ctx context.Context, opening ...string) error {
	err := t.sess.Begin(ctx, strings.Join(opening, "; "))
	if err != nil {
		t.release()
	}
	return err
}

// abort undoes the transaction. cause may be nil.
func (t *tx) abort(cause error) {
	t.done = true
	if t.sess == nil {
		return
	}
	t.closeRows()
	if errors.Is(cause, driver.ErrUnavailable) {
		t.sess.Drop() // the connection may work and yet be useless, as to a demoted primary
	}
	t.sess.Rollback()
	if tag := t.tag(); tag != "" && t.sess.Dropped() && t.history.cancelled {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), interruptTimeout)
			defer cancel()
			// At worst the statement runs to its end, and is rolled back then.
			_ = t.manager.Dialect.Interrupt(ctx, t.manager.Pool.DB, tag)
		}()
	}
	t.release()
}

// tag goes before the application's statements, so that Interrupt can find them.
// A connection id would cost a round trip, and be another's after a failover.
func (t *tx) tag() string {
	if t.manager.Dialect.Interrupt == nil {
		return ""
	}
	return "/* " + t.sess.Name + " */ "
}

// release gives up the session, if there is one.
func (t *tx) release() {
	if t.sess == nil {
		return
	}
	if t.history.movedDatabase {
		t.sess.Drop()
	}
	t.sess.Release()
	t.sess = nil
}

func (t *tx) closeRows() {
	if t.reading != nil {
		t.reading.detach()
	}
}

// markLockTimeout leaves an error as it is if the application has set the limit.
func (t *tx) markLockTimeout(err error) error {
	if t.lockWait > 0 && t.manager.Dialect.IsLockTimeout(err) {
		return fmt.Errorf("%w: %w", errLockWait, err)
	}
	return err
}

// spoil records the first failure, and returns err.
func (t *tx) spoil(err error) error {
	t.spoiled = cmp.Or(t.spoiled, err)
	return err
}

// fail spoils the transaction with the error of a statement that ran under ctx.
func (t *tx) fail(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		t.history.cancelled = true
		if !errors.Is(err, cause) {
			// Drivers cancel by breaking the connection, which must not pass for an outage.
			err = fmt.Errorf("statement cancelled: %w", cause)
		}
		return t.spoil(err)
	}
	err = t.manager.Pool.Classify(t.markLockTimeout(err))
	if replay := replayOf(ctx); replay != nil {
		err = t.attribute(ctx, err, replay)
	}
	return t.spoil(err)
}
