package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// ErrCommitUnknown is wrapped by the error of a commit during which the database went away.
var ErrCommitUnknown = errors.New("the transaction may or may not have committed")

// Transact is as for mats.Node.
func (n *Node) Transact(ctx context.Context, work func(context.Context, driver.Querier) error) error {
	if _, err := n.db.Store(); err != nil {
		return fmt.Errorf("mats: Transact %w", err)
	}
	outer, err := n.unitOf(ctx)
	if err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	if outer != nil {
		return outer.Nest(ctx, work)
	}
	return n.observeInitiation(ctx, Initiation{Kind: ByTransact}, func(ctx context.Context, done *Completion) error {
		return n.transact(ctx, done, func(*txn.Tx) {}, work)
	})
}

// transact runs work in a new transaction, which prepare gets first.
func (n *Node) transact(ctx context.Context, done *Completion, prepare func(*txn.Tx), work func(context.Context, driver.Querier) error) error {
	c, err := n.beginSend(ctx)
	if err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	defer n.life.Senders.Done()
	ctx, cancel := outage.Until(ctx, n.life.Until(lifecycle.Disconnecting))
	defer cancel()

	began := time.Now()
	tx := c.txns.Begin(began)
	defer tx.Rollback()
	prepare(tx)
	err = lend(ctx, tx, work)
	if done.Handler = time.Since(began); err != nil {
		return err
	}

	// The wait for a connection is the caller's to cancel. The commit is not: that would
	// only make its result unknown.
	committing := time.Now()
	if err := tx.Acquire(ctx); err != nil {
		return fmt.Errorf("mats: %w", err)
	}
	if err := tx.Commit(txn.Options{}); fault.MayHaveCommitted(err) {
		return fmt.Errorf("mats: %w: %w", ErrCommitUnknown, err)
	} else if err != nil {
		return fmt.Errorf("mats: commit: %w", err)
	}
	done.Sent, done.Commit = tx.Sent(), time.Since(committing)
	return nil
}

// lend runs the function given to Transact. Its panic goes on to the caller.
func lend(ctx context.Context, tx *txn.Tx, work func(context.Context, driver.Querier) error) (err error) {
	ctx, unit := tx.Open(ctx, nil)
	defer func() {
		if spoiled := unit.Close(); err == nil && spoiled != nil {
			err = fmt.Errorf("mats: an ignored error spoiled the transaction: %w", spoiled)
		} else if err == nil {
			err = ctx.Err()
		}
	}()
	return work(ctx, unit.SQL())
}
