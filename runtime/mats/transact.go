package mats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// Tx is the transaction of a stage or of [Node.Transact]. It has the context
// methods of *sqlx.Tx: ExecContext, GetContext, SelectContext, NamedExecContext,
// QueryContext and the rest. It satisfies sqlx.ExtContext, and sqlc's DBTX.
//
// It begins on first use, has no Commit or Rollback, and refuses use once its
// function has returned. A statement that fails spoils it on every database,
// even if the error is ignored, until a ROLLBACK TO SAVEPOINT. That takes back
// SQL and resumes, but not sends.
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
	return n.watchInitiation(ctx, Initiation{Kind: ByTransact}, func(ctx context.Context, w *watch) error {
		return n.transact(ctx, w, work)
	})
}

func (n *Node) transact(ctx context.Context, w *watch, work func(context.Context, Tx) error) error {
	if err := n.admit(ctx); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	defer n.initiations.Done()

	began := time.Now()
	t := n.begin(began)
	err := t.lend(ctx, work)
	if w.handled(began, nil); err != nil {
		return err
	}
	committing := time.Now()
	// The wait for a connection is the caller's to cancel. The commit is not: that
	// would only make its result unknown.
	if err := t.acquire(ctx); err != nil {
		t.rollback()
		return fmt.Errorf("mats: %w", err)
	}
	err = t.commit(receipt{settled: func() {}})
	if mayHaveCommitted(err) {
		return fmt.Errorf("mats: %w: %w", ErrCommitUnknown, err)
	} else if err != nil {
		return fmt.Errorf("mats: commit: %w", err)
	}
	if w.sent(t.out...); w != nil {
		w.Commit = time.Since(committing)
	}
	return nil
}

// acquire waits for a connection, if what has been sent needs one.
func (t *transaction) acquire(ctx context.Context) error {
	if !slices.ContainsFunc(t.out, func(out outbound) bool { return !out.dispensable || !out.due.IsZero() }) {
		return nil
	}
	ctx, cancel := outage.Until(ctx, t.node.alive)
	defer cancel()
	return t.sql.Acquire(ctx)
}

// mayHaveCommitted reports whether the error of a commit leaves its outcome open.
func mayHaveCommitted(err error) bool {
	return errors.Is(err, driver.ErrUnavailable) && !errors.Is(err, driver.ErrNotBegun)
}

// lend runs the function given to Transact, and rolls back unless it succeeds.
func (t *transaction) lend(ctx context.Context, work func(context.Context, Tx) error) (err error) {
	ctx, cancel := outage.Until(ctx, t.node.alive)
	defer cancel()
	var unit unitOfWork
	returned := false
	defer func() {
		if spoiled := unit.close(t); err == nil && spoiled != nil {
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
	return err
}
