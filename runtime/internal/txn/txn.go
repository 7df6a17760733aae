// Package txn is a node's transactions. A [Tx] collects the messages that were handled and
// sent in it, and [Tx.Commit] is the one function that commits them and has them published.
// A [Unit] is the share of a transaction that application code gets.
package txn

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// lockTimeout is long enough to wait for a lock that a stage with the default time limit holds.
const lockTimeout = time.Minute + outage.StoreTimeout

// A Manager begins the transactions of one node, and makes messages ready for the wire.
type Manager struct {
	App, Prefix string
	Database    database.Database
	Conn        driver.Conn
	SizeLimit   flow.SizeLimit
	Relay       relay.Relay
	Blobs       *attach.Keeper
	Clock       driver.Clock
	Life        *lifecycle.Life
	// BeforeSend sees each message before it is encoded, and may change or refuse it. What
	// it returns is kept as the message's Observed.
	BeforeSend func(context.Context, flow.Outgoing) (any, error)
}

// A Tx is a transaction of the node's database, with all that hangs on it. It is not safe
// for concurrent use, except through a [Unit].
type Tx struct {
	manager   *Manager
	notBefore time.Time
	sql       driver.Tx
	// used says that sql may have been written to.
	used  bool
	ended bool

	keys     []driver.InboxKey
	received []flow.Received
	sent     []Message
	// attributed counts the messages of sent that Handled has returned.
	attributed int
	onCommit   []func()
	blobs      blobChanges
}

// Begin returns a transaction that takes a connection only when it is first used. The
// database's own idea of when it began is no earlier than notBefore.
func (m *Manager) Begin(notBefore time.Time) *Tx {
	return &Tx{manager: m, notBefore: notBefore, sql: m.Database.Begin(notBefore)}
}

// Rollback undoes the transaction. It does nothing to one that has ended.
func (t *Tx) Rollback() {
	if !t.ended {
		t.ended = true
		t.sql.Rollback()
		t.manager.discard(t.sent...)
	}
}

// Restart rolls the transaction back, unless it has ended, and begins it anew.
func (t *Tx) Restart() {
	t.Rollback()
	*t = Tx{manager: t.manager, notBefore: t.notBefore, sql: t.manager.Database.Begin(t.notBefore)}
}

// ReadCommitted has each statement see the latest commits. It must come before any use.
func (t *Tx) ReadCommitted() { t.sql.ReadCommitted() }

// LimitLockWaits is as for [driver.Tx].
func (t *Tx) LimitLockWaits(d time.Duration) { t.sql.LimitLockWaits(d) }

// Use runs the runtime's own statements in the transaction, which must have a database.
func (t *Tx) Use(work func(context.Context, driver.Querier) error) error {
	ctx, cancel := driver.WithTimeLimit(t.manager.Life.Until(lifecycle.Disconnecting), lockTimeout)
	defer cancel()
	t.used = true
	loan := t.sql.Lend(ctx)
	err := work(ctx, loan)
	if spoiled := loan.End(); err == nil || fault.IsTransient(spoiled) {
		return spoiled
	}
	return err
}

// Send encodes a message, which is published if the transaction commits. It returns the
// message's size on the wire.
func (t *Tx) Send(ctx context.Context, outgoing flow.Outgoing) (size int, err error) {
	var m Message
	ctx = t.countBlobUses(ctx, outgoing.Envelope.Attachments)
	if t.manager.IsOrdered(outgoing.Envelope.Turn) {
		err = t.Use(func(_ context.Context, q driver.Querier) (err error) {
			m, err = t.manager.Encode(ctx, q, outgoing)
			return err
		})
	} else {
		m, err = t.manager.Encode(ctx, nil, outgoing)
	}
	if err != nil {
		return 0, err
	}
	t.Add(m)
	return len(m.Body), nil
}

// Add is Send for a message that is encoded already.
func (t *Tx) Add(m Message) { t.sent = append(t.sent, m) }

// CancelTimer takes back the timer with the given id, if the transaction has sent one.
func (t *Tx) CancelTimer(id uuid.UUID) {
	t.sent = slices.DeleteFunc(t.sent, func(m Message) bool { return id != uuid.Nil && m.Outgoing.Timer == id })
}

// Sent returns the messages that the commit will publish.
func (t *Tx) Sent() []Message { return t.sent }

// Handled notes that the transaction has dealt with a message, which gets key in the inbox
// if [flow.Plan] says so. It returns what has been sent since it was last called.
func (t *Tx) Handled(key driver.InboxKey, message flow.Received) (sent []Message) {
	t.keys, t.received = append(t.keys, key), append(t.received, message)
	sent, t.attributed = t.sent[t.attributed:], len(t.sent)
	return sent
}

// OnCommit has f called if the transaction commits. It must not block.
func (t *Tx) OnCommit(f func()) { t.onCommit = append(t.onCommit, f) }

// Acquire waits for a connection, if what has been sent needs one, so that Commit does not
// have to.
func (t *Tx) Acquire(ctx context.Context) error {
	if !slices.ContainsFunc(t.plan(Options{}).Paths, flow.Path.NeedsRow) {
		return nil
	}
	return t.sql.Acquire(ctx)
}

// WithTimeLimit returns a context that ends after the limit. The transaction's wait for a
// connection does not count, whichever context the waiting statement was given, since it is
// other messages' doing.
func (t *Tx) WithTimeLimit(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	sql := t.sql
	deadline := time.Now().Add(limit - sql.Waited())
	var check func()
	check = func() {
		if left := time.Until(deadline.Add(sql.Waited())); left <= 0 {
			cancel(context.DeadlineExceeded)
		} else if ctx.Err() == nil {
			time.AfterFunc(max(left, 10*time.Millisecond), check)
		}
	}
	timer := time.AfterFunc(limit, check)
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}
