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

	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// The statements that open a transaction go in one batch with the application's first. The
// server skips the rest of a batch after an error, so that never runs outside a transaction.

// canFollow reports whether pgx treats a statement the same in a batch. Without
// arguments it may be several, and most options are such only outside one.
func canFollow(args []any) bool {
	return len(args) > 0 && !slices.ContainsFunc(args, func(arg any) bool {
		switch arg.(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID, sql.NamedArg:
			return true
		}
		return false
	})
}

// startBatch returns the results of queries, having read those of opening. It leaves the
// queries as they are, and does not call their functions.
func startBatch(ctx context.Context, conn *pgx.Conn, opening []string, queries []*pgx.QueuedQuery) (pgx.BatchResults, error) {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(opening)+len(queries))}
	for _, statement := range opening {
		batch.Queue(statement)
	}
	for _, q := range queries {
		batch.Queue(q.SQL, q.Arguments...)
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

// exec runs a statement, after its opening ones if it has any.
func exec(ctx context.Context, conn *sqlx.Conn, s sqltx.Statement, args []any) (tag pgconn.CommandTag, err error) {
	err = withPgx(conn.Conn, func(conn *pgx.Conn) error {
		if s.Opening == nil {
			tag, err = conn.Exec(ctx, s.SQL, args...)
			return err
		}
		results, err := startBatch(ctx, conn, s.Opening, []*pgx.QueuedQuery{{SQL: s.SQL, Arguments: args}})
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
