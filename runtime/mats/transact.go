package mats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// Tx is the transaction of a stage or of [Node.Transact]. It has the context
// methods of *sqlx.Tx: ExecContext, GetContext, SelectContext, NamedExecContext,
// QueryContext and the rest. It satisfies sqlx.ExtContext, and sqlc's DBTX.
//
// It begins on first use, has no Commit or Rollback, and refuses use once its
// function has returned. A statement that fails spoils it on every database,
// even if the error is ignored, until a ROLLBACK TO SAVEPOINT.
type Tx interface {
	driver.Querier
}

// Transact runs work in a transaction. Sends made with work's context commit
// together with its SQL, or not at all. An error or a panic rolls both back, and
// work is not run again.
//
// Inside a stage or another Transact, work joins that transaction, and its error
// spoils it.
func (n *Node) Transact(ctx context.Context, work func(context.Context, Tx) error) error {
	if n.store == nil {
		return errors.New("mats: Transact needs a database: set Config.Store")
	}
	outer, err := n.unitOfWork(ctx)
	if err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	if outer != nil {
		return outer.join(ctx, work)
	}
	if err := n.admit(ctx); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	defer n.initiations.Done()

	tx := n.begin(time.Now())
	sends, err := tx.lend(ctx, work)
	if err != nil {
		return err
	}
	// Once begun, the commit is not the caller's to cancel: that would only make
	// its result unknown.
	err = tx.commit(n.alive, sends, receipt{settled: func() {}})
	if errors.Is(err, driver.ErrUnavailable) {
		return fmt.Errorf("mats: %w: %w", ErrCommitUnknown, err)
	} else if err != nil {
		return fmt.Errorf("mats: commit: %w", err)
	}
	return nil
}

// A transaction is a store's, or none on a node without a store.
type transaction struct {
	node *Node
	sql  driver.Tx
}

func (n *Node) begin(notBefore time.Time) transaction {
	if n.store == nil {
		return transaction{node: n}
	}
	return transaction{n, n.store.Begin(notBefore)}
}

func (t transaction) rollback() {
	if t.sql != nil {
		t.sql.Rollback()
	}
}

// lend runs the function given to Transact, and rolls back unless it succeeds.
func (t transaction) lend(ctx context.Context, work func(context.Context, Tx) error) (sends []driver.Message, err error) {
	ctx, cancel := joinContexts(ctx, t.node.alive)
	defer cancel()
	var unit unitOfWork
	returned := false
	defer func() {
		var spoiled error
		sends, spoiled = unit.close()
		if err == nil && spoiled != nil {
			err = fmt.Errorf("mats: an ignored error spoiled the transaction: %w", spoiled)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil || !returned {
			t.rollback()
		}
	}()
	workCtx := unit.open(ctx, t, nil)
	err = work(workCtx, unit.tx)
	returned = true
	return nil, err
}

// receipt is what a commit does about the messages that caused it.
type receipt struct {
	keys []driver.InboxKey
	// unrecorded leaves the outbox out, so only the broker can keep what is sent.
	unrecorded bool
	// more says that another transaction is about to begin.
	more bool
	// settled is called once all that was sent is certain to arrive. Waiting for
	// the broker first is what holds a fast stage to the broker's pace.
	settled func()
}

// commit is the only commit path. It never waits for the broker.
func (t transaction) commit(ctx context.Context, messages []driver.Message, r receipt) error {
	n := t.node
	changes := driver.Changes{At: n.now(), Inbox: r.keys}
	if !r.unrecorded {
		changes.Outbox = n.relay.Rows(messages, changes.At.Add(relay.Grace))
	}
	if t.sql != nil {
		ctx, cancel := context.WithTimeout(ctx, relay.StoreTimeout)
		defer cancel()
		// After an error, even one that may have committed, nothing is published
		// from memory. If the rows are there, the sweeper finds them.
		if err := t.sql.Commit(ctx, changes, r.more); err != nil {
			if ctx.Err() != nil {
				return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
			}
			return err
		}
	}
	if r.unrecorded {
		n.relay.Deliver(messages, r.settled)
	} else {
		n.relay.Dispatch(changes.Outbox, func(int) { r.settled() })
	}
	return nil
}
