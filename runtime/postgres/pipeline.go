package postgres

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

// One row, the usual case, is cheaper without arrays.
const (
	insertKey  = sqlstore.InsertInbox + "VALUES ($1, $2, $3)"
	insertKeys = sqlstore.InsertInbox + "SELECT *, $3::bigint FROM unnest($1::uuid[], $2::text[])"
	insertRow  = sqlstore.InsertOutbox + "VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"
	insertRows = sqlstore.InsertOutbox + `SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[],
		$4::text[], $5::smallint[], $6::bytea[], $7::bytea[], $8::bytea[])`
	commit = "COMMIT"
)

// pipeline sends all of a commit at once. After an error the server skips the
// rest, so a duplicate key keeps the COMMIT from running.
func pipeline(ctx context.Context, conn *sql.Conn, c sqlstore.Commit) (chained bool, err error) {
	err = withPgx(conn, func(conn *pgx.Conn) (err error) {
		const inTransaction = 'T'
		if !c.Begin && conn.PgConn().TxStatus() != inTransaction {
			return sqlstore.ErrTxEnded
		}
		chained, err = send(ctx, conn, c)
		return err
	})
	return chained, err
}

func send(ctx context.Context, conn *pgx.Conn, c sqlstore.Commit) (chained bool, err error) {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, 4)}
	if c.Begin {
		batch.Queue("BEGIN")
	}
	queueInbox(batch, c)
	queueOutbox(batch, c)
	batch.Queue(commit)
	upToCommit := batch.QueuedQueries
	if c.Chain {
		// COMMIT AND CHAIN would pass this transaction's isolation level on.
		batch.Queue("BEGIN")
	}

	results := conn.SendBatch(ctx, batch)
	for _, statement := range upToCommit {
		tag, err := results.Exec()
		if err != nil {
			results.Close()
			return false, commitError(c, statement.SQL, err)
		}
		if statement.SQL == commit && tag.String() != commit { // an aborted transaction answers ROLLBACK
			results.Close()
			return false, sqlstore.ErrTxEnded
		}
	}
	// The commit stands, whatever happens now.
	return results.Close() == nil && c.Chain, nil
}

func commitError(c sqlstore.Commit, statement string, err error) error {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || fatal(answer):
		// Only an ordinary error from the server proves that it did not commit.
		return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	case answer.Code == uniqueViolation && (statement == c.Qualify(insertKey) || statement == c.Qualify(insertKeys)):
		return fmt.Errorf("%w: %w", driver.ErrDuplicate, err)
	case statement == commit:
		return sqlstore.AtCommit(err)
	}
	return err
}

func queueInbox(batch *pgx.Batch, c sqlstore.Commit) {
	keys, at := c.Inbox, c.At
	switch len(keys) {
	case 0:
	case 1:
		batch.Queue(c.Qualify(insertKey), pgUUID(keys[0].MessageID), keys[0].Stage, at)
	default:
		batch.Queue(c.Qualify(insertKeys),
			column(keys, func(k driver.InboxKey) pgtype.UUID { return pgUUID(k.MessageID) }),
			column(keys, func(k driver.InboxKey) string { return k.Stage }),
			at)
	}
}

func queueOutbox(batch *pgx.Batch, c sqlstore.Commit) {
	type record = sqlstore.Record
	rows := c.Outbox
	switch len(rows) {
	case 0:
	case 1:
		batch.Queue(c.Qualify(insertRow), rows[0].Values(idArgument)...)
	default:
		batch.Queue(c.Qualify(insertRows),
			column(rows, func(r record) pgtype.UUID { return pgUUID(r.ID) }),
			column(rows, func(r record) string { return r.Fabric }),
			column(rows, func(r record) int64 { return r.Due }),
			column(rows, func(r record) string { return r.Queue }),
			column(rows, func(r record) int16 { return r.Kind }),
			column(rows, func(r record) []byte { return r.MessageID }),
			column(rows, func(r record) []byte { return r.Headers }),
			column(rows, func(r record) []byte { return r.Body }))
	}
}

// canFollow reports whether pgx treats a statement the same in a batch. Without
// arguments it may be several, and a mode is an option only outside one.
func canFollow(args []any) bool {
	return len(args) > 0 && !slices.ContainsFunc(args, func(arg any) bool {
		switch arg.(type) {
		case pgx.QueryExecMode, sql.NamedArg:
			return true
		}
		return false
	})
}

// execAfter is skipped by the server if an opening statement fails, so the
// application's statement never runs outside a transaction.
func execAfter(ctx context.Context, conn *sql.Conn, opening []string, query string, args []any) (result sql.Result, err error) {
	err = withPgx(conn, func(conn *pgx.Conn) error {
		batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(opening)+1)}
		for _, statement := range opening {
			batch.Queue(statement)
		}
		batch.Queue(query, args...).Exec(func(tag pgconn.CommandTag) error {
			result = sqldriver.RowsAffected(tag.RowsAffected())
			return nil
		})
		return conn.SendBatch(ctx, batch).Close()
	})
	return result, err
}
