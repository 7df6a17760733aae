package postgres

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"slices"
	"strings"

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

// open sends a statement after its opening ones, and returns its result. If that is nil, the
// statement has yet to be sent, by itself.
func open(ctx context.Context, conn *pgx.Conn, s sqltx.Statement, args []any) (results, error) {
	switch {
	case s.Opening == nil:
		return nil, nil
	case s.Commit != nil:
		return sendAfterCommit(ctx, conn, s, args)
	case preparedOn(conn).traced: // A tracer of queries is not told of those in a batch.
		_, err := conn.Exec(ctx, strings.Join(s.Opening, "; "))
		return nil, err
	}
	return startBatch(ctx, conn, s.Opening, []sqlpool.Step{{SQL: s.SQL, Args: args}})
}

// exec runs a statement, after its opening ones if it has any.
func exec(ctx context.Context, conn *sqlx.Conn, s sqltx.Statement, args []any) (tag pgconn.CommandTag, err error) {
	err = withPgx(conn.Conn, func(conn *pgx.Conn) error {
		results, err := open(ctx, conn, s, args)
		switch {
		case err != nil:
		case results == nil:
			tag, err = conn.Exec(ctx, s.SQL, args...)
		default:
			tag, err = results.Exec()
			err = cmp.Or(err, results.Close())
		}
		return err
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
