package postgres

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// The statements that open a transaction go in one batch with the application's first. The
// server skips the rest of a batch after an error, so that never runs outside a transaction.

// canFollow reports whether pgx treats a statement the same in a batch. Without
// arguments it may be several, and options may be such only outside one.
func canFollow(args []any) bool {
	return len(args) > 0 && !slices.ContainsFunc(args, func(arg any) bool {
		switch arg.(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID, pgx.QueryRewriter, sql.NamedArg:
			return true
		}
		return false
	})
}

// results are those of several statements, to be read in order.
type results interface {
	Exec() (pgconn.CommandTag, error)
	Query() (pgx.Rows, error)
	Close() error
}

// startBatch returns the results of steps, having read those of opening.
func startBatch(ctx context.Context, conn *pgx.Conn, opening []string, steps []sqlpool.Step) (results, error) {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(opening)+len(steps))}
	for _, statement := range opening {
		batch.Queue(statement)
	}
	for _, step := range steps {
		batch.Queue(step.SQL, step.Args...)
	}
	results := conn.SendBatch(ctx, batch)
	for range opening {
		if _, err := results.Exec(); err != nil {
			_ = results.Close() // It has the same error.
			return nil, err
		}
	}
	return results, nil
}

// open sends a statement that has opening ones, and returns its result.
func open(ctx context.Context, conn *pgx.Conn, s sqltx.Statement, args []any) (results, error) {
	if s.Commit != nil {
		return sendAfterCommit(ctx, conn, s, args)
	}
	return startBatch(ctx, conn, s.Opening, []sqlpool.Step{{SQL: s.SQL, Args: args}})
}

// exec runs a statement, after its opening ones if it has any.
func exec(ctx context.Context, conn *sqlx.Conn, s sqltx.Statement, args []any) (tag pgconn.CommandTag, err error) {
	err = withPgx(conn.Conn, func(conn *pgx.Conn) error {
		if s.Opening == nil {
			tag, err = conn.Exec(ctx, s.SQL, args...)
			return err
		}
		results, err := open(ctx, conn, s, args)
		if err != nil {
			return err
		}
		tag, err = results.Exec()
		return cmp.Or(err, results.Close())
	})
	return tag, err
}

func execAfter(ctx context.Context, conn *sqlx.Conn, s sqltx.Statement, args []any) (sql.Result, error) {
	tag, err := exec(ctx, conn, s, args)
	if err != nil {
		return nil, err
	}
	return sqldriver.RowsAffected(tag.RowsAffected()), nil
}
