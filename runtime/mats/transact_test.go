package mats_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// The interfaces that Tx promises to satisfy; the second is sqlc's DBTX.
var (
	_ sqlx.ExtContext = mats.Tx(nil)
	_ interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		PrepareContext(context.Context, string) (*sql.Stmt, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	} = mats.Tx(nil)
)

func TestTransactCommitsSQLAndSendsTogether(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		noter := hostNoter(node, "T.note")
		f.start(node)
		errNo := errors.New("no")
		transact := func(name string, finish func(context.Context) error) (err error) {
			defer func() {
				if recover() != nil {
					err = errNo
				}
			}()
			return node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
				f.check(errors.Join(note(ctx, tx, name), noter.Send(ctx, name+" sent")))
				return finish(ctx)
			})
		}
		nested := func(result error) func(context.Context) error {
			return func(ctx context.Context) error {
				_ = node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error {
					return errors.Join(note(ctx, tx, "nested"), result)
				})
				return nil
			}
		}
		if err := transact("error", func(context.Context) error { return errNo }); !errors.Is(err, errNo) {
			f.Errorf("got %v, want the function's own error", err)
		}
		if err := transact("panic", func(context.Context) error { panic("no") }); !errors.Is(err, errNo) {
			f.Errorf("got %v, want the panic", err)
		}
		f.wantError(transact("nested error", nested(errNo)), "a nested Transact failed: no")
		f.check(transact("good", nested(nil)))
		f.wantNotes("good", "good sent", "nested")
	})
}

func TestInTxFollowsTheCallersTransaction(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		noter := hostNoter(node, "T.note")
		f.start(node)
		for _, name := range []string{"rolled back", "committed"} {
			tx := must(f.store.DB().BeginTxx(f.ctx, nil))
			f.check(noter.Send(f.ctx, name, mats.InTx(tx)))
			if name == "committed" {
				f.check(tx.Commit())
			} else {
				f.check(tx.Rollback())
			}
			if err := noter.Send(f.ctx, "too late", mats.InTx(tx)); !errors.Is(err, sql.ErrTxDone) {
				f.Errorf("a send in a finished transaction returned %v", err)
			}
		}
		f.wantNotes("committed")
		f.eventually("the outbox is emptied", func() bool { return f.count("mats_outbox") == 0 })
	})
}

func TestTransactionRefusesWhatCouldNotWork(t *testing.T) {
	f := localFabric(t)
	node, other := f.node(), f.node(func(c *mats.Config) { c.App = "other" })
	endpoint := hostFunc(node, "T.shout", shout)
	f.start(node, other)

	var keptCtx context.Context
	var keptTx mats.Tx
	f.check(node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
		keptCtx, keptTx = context.WithoutCancel(ctx), tx
		_, err := endpoint.Call(ctx, "x")
		f.wantError(err, "could never finish")
		f.wantError(codegen.NewTerminator[string](other, "T.shout").Send(ctx, "x"), `the node "other" cannot join`)
		f.wantError(endpoint.Send(ctx, "x", mats.InTx(new(sqlx.Tx))), "belongs to another")
		return nil
	}))
	f.wantError(endpoint.Send(keptCtx, "x"), "has ended")
	if err := note(keptCtx, keptTx, "late"); err == nil {
		t.Error("the transaction was used after its end")
	}
	f.wantError(endpoint.Send(f.ctx, "x", mats.InTx((*sql.Tx)(nil))), "nil")
	f.wantError(endpoint.Send(f.ctx, "x", postgres.InTx(nil)), "nil")
	f.wantError(endpoint.Request(f.ctx, "x", mats.ReplyTo[string]{}), "replyTo is empty")
	f.wantNotes()
}
