package sqltx

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

const interruptTimeout = 10 * time.Second

// A Dialect says how a kind of database begins and stops the work of a transaction.
type Dialect struct {
	// Syntax says how the application's statements quote and comment.
	Syntax Syntax
	// Begin begins a transaction for application code. It may use sqlpool.SessionName.
	Begin string
	// BeginReadCommitted, if set, is Begin for Tx.ReadCommitted. It is needed where
	// a higher level fails a locking read of a row that has changed.
	BeginReadCommitted string
	// BeginOwn begins a durable transaction of the store's own, in which each statement
	// sees the latest commits, whatever the database's default.
	BeginOwn []string
	// ExecAfter, if set, sends the statements that begin a transaction in the same
	// round trip as the application's first, provided that CanFollow its arguments.
	ExecAfter func(ctx context.Context, conn *sql.Conn, opening []string, query string, args []any) (sql.Result, error)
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
}

// A Manager makes the transactions of one store.
type Manager struct {
	Pool      *sqlpool.Pool
	Dialect   Dialect
	Committer Committer

	// replayedAt is when a replay worked, with none failing since.
	replayedAt atomic.Pointer[time.Time]
}

// Begin implements driver.Transactions.
func (m *Manager) Begin(notBefore time.Time) driver.Tx { return &tx{manager: m, notBefore: notBefore} }

// tag goes before the application's statements, so that Interrupt can find them.
// A connection id would cost a round trip, and be another's after a failover.
func (m *Manager) tag(sess *sqlpool.Session) string {
	if m.Dialect.Interrupt == nil {
		return ""
	}
	return "/* " + sess.Name + " */ "
}

// interrupt stops the statement of a session that has been dropped.
func (m *Manager) interrupt(tag string) {
	ctx, cancel := context.WithTimeout(context.Background(), interruptTimeout)
	defer cancel()
	_ = m.Dialect.Interrupt(ctx, m.Pool.DB, tag) // at worst it runs to its end, and is rolled back then
}
