package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
	"github.com/matsgen/matsgen/runtime/mats"
)

// PgxTx is a [mats.Tx] with the methods of pgx. It is the DBTX that sqlc generates for
// sql_package "pgx/v5", with :copyfrom and the batch queries.
//
// It is guarded as that Tx is, and the two can be used side by side. Rows stream, until
// another statement needs the connection and the rest are kept in memory. Their Conn is nil.
type PgxTx struct{ loan *sqltx.Loan }

// Pgx returns the transaction of a stage, or of Transact, for use with pgx. It panics
// unless the node's store is one of this package's.
func Pgx(tx mats.Tx) PgxTx {
	loan := sqltx.LoanOf(tx, dialect.Tx.Name)
	if loan == nil {
		panic("postgres: Pgx needs the Tx of a node whose store is on PostgreSQL; in a test, give it one with matstest.Store")
	}
	return PgxTx{loan}
}

// Exec is as for [pgx.Conn].
func (t PgxTx) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = sqltx.Exec(ctx, t.loan, statement(sql, args), func(ctx context.Context, conn *sqlx.Conn, s sqltx.Statement) error {
		tag, err = exec(ctx, conn, s, args)
		return err
	})
	return tag, err
}

// Query is as for [pgx.Conn].
func (t PgxTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results := t.send(ctx, statement(sql, args), func(ctx context.Context, conn *pgx.Conn, s sqltx.Statement) (*source, error) {
		if results, err := open(ctx, conn, s, args); results != nil || err != nil {
			return &source{batch: results, left: 1}, err
		}
		rows, err := conn.Query(ctx, s.SQL, args...)
		return &source{rows: rows}, err
	})
	rows := results.next()
	rows.alone = true
	return rows, rows.err
}

// QueryRow is as for [pgx.Conn].
func (t PgxTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := t.Query(ctx, sql, args...)
	return firstRow{rows}
}

// SendBatch is as for [pgx.Conn].
func (t PgxTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	var all strings.Builder
	steps := make([]sqlpool.Step, len(batch.QueuedQueries))
	for i, q := range batch.QueuedQueries {
		steps[i] = sqlpool.Step{SQL: q.SQL, Args: q.Arguments}
		all.WriteString(q.SQL + "\n;")
	}
	results := t.send(ctx, sqltx.Statement{SQL: all.String(), CanOpen: true}, func(ctx context.Context, conn *pgx.Conn, s sqltx.Statement) (*source, error) {
		results, err := startBatch(ctx, conn, s.Opening, steps)
		return &source{batch: results, left: len(steps)}, err
	})
	return &batchResults{results: results, unread: batch.QueuedQueries}
}

// CopyFrom is as for [pgx.Conn]. The source may read the rows of an earlier query, but
// must not run a statement in the transaction.
func (t PgxTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, from pgx.CopyFromSource) (copied int64, err error) {
	next := func() (row []any, err error) {
		defer func() { // pgx calls this on a goroutine of its own, where a panic would end the process.
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the source of CopyFrom panicked: %v", cause)
			}
		}()
		if !from.Next() {
			return nil, from.Err()
		}
		if row, err = from.Values(); row == nil { // To CopyFromFunc, that would be the end.
			row = []any{}
		}
		return row, err
	}
	err = sqltx.Copy(ctx, t.loan, func(ctx context.Context, conn *sqlx.Conn, _ sqltx.Statement) error {
		return withPgx(conn.Conn, func(conn *pgx.Conn) (err error) {
			copied, err = conn.CopyFrom(ctx, table, columns, pgx.CopyFromFunc(next))
			return err
		})
	})
	return copied, err
}

func statement(sql string, args []any) sqltx.Statement {
	follows := canFollow(args)
	return sqltx.Statement{SQL: sql, CanOpen: follows, CanSendCommit: follows}
}

// send starts the statements whose results start returns.
func (t PgxTx) send(ctx context.Context, s sqltx.Statement, start func(context.Context, *pgx.Conn, sqltx.Statement) (*source, error)) *cursor {
	r := new(cursor)
	r.stream, r.err = sqltx.Query(ctx, t.loan, s, func(ctx context.Context, conn *sqlx.Conn, s sqltx.Statement) (opened sqltx.Source[item], err error) {
		err = withPgx(conn.Conn, func(conn *pgx.Conn) (err error) {
			r.types = conn.TypeMap()
			opened, err = start(ctx, conn, s)
			return err
		})
		return opened, err
	})
	return r
}
