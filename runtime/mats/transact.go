package mats

import (
	"context"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Tx is the transaction of a stage or of [Node.Transact]. It has the context
// methods of *sqlx.Tx: ExecContext, GetContext, SelectContext, NamedExecContext,
// QueryContext and the rest. It satisfies sqlx.ExtContext, and the DBTX that sqlc
// generates for sql_package "database/sql", which is sqlc's default. For sqlc's
// "pgx/v5" output, and for pgx itself, pass it to postgres.Pgx.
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
	return n.engine().Transact(ctx, func(ctx context.Context, tx driver.Querier) error { return work(ctx, tx) })
}
