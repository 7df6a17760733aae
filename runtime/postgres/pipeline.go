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
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

const commit = "COMMIT"

// A pipeline holds a commit's INSERTs. One row, the usual case, is cheaper without arrays.
type pipeline struct{ insertKey, insertKeys, insertRow, insertRows string }

func newPipeline(site *sqlstore.Site) *pipeline {
	inbox, outbox := site.Qualify(sqlstore.InsertInbox), site.Qualify(sqlstore.InsertOutbox)
	return &pipeline{
		insertKey:  inbox + "VALUES ($1, $2, $3)",
		insertKeys: inbox + "SELECT *, $3::bigint FROM unnest($1::uuid[], $2::text[])",
		insertRow:  outbox + "VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
		insertRows: outbox + `SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[],
			$4::text[], $5::smallint[], $6::bytea[], $7::bytea[], $8::bytea[])`,
	}
}

// commit sends all of a commit at once. After an error the server skips the
// rest, so a duplicate key keeps the COMMIT from running.
func (p *pipeline) commit(ctx context.Context, conn *sql.Conn, c sqlstore.Commit) (chained bool, err error) {
	err = withPgx(conn, func(conn *pgx.Conn) (err error) {
		const inTransaction = 'T'
		if !c.Begin && conn.PgConn().TxStatus() != inTransaction {
			return sqltx.ErrTxEnded
		}
		chained, err = p.send(ctx, conn, c)
		return err
	})
	return chained, err
}

func (p *pipeline) send(ctx context.Context, conn *pgx.Conn, c sqlstore.Commit) (chained bool, err error) {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, 4)}
	if c.Begin {
		batch.Queue("BEGIN")
	}
	p.queueInbox(batch, c)
	p.queueOutbox(batch, c)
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
			return false, p.describe(statement.SQL, err)
		}
		if statement.SQL == commit && tag.String() != commit { // an aborted transaction answers ROLLBACK
			results.Close()
			return false, sqltx.ErrTxEnded
		}
	}
	// The commit stands, whatever happens now.
	return results.Close() == nil && c.Chain, nil
}

func (p *pipeline) describe(statement string, err error) error {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || fatal(answer):
		// Only an ordinary error from the server proves that it did not commit.
		return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	case answer.Code == uniqueViolation && (statement == p.insertKey || statement == p.insertKeys):
		return fmt.Errorf("%w: %w", driver.ErrDuplicate, err)
	case statement == commit:
		return sqltx.AtCommit(err)
	}
	return err
}

func (p *pipeline) queueInbox(batch *pgx.Batch, c sqlstore.Commit) {
	keys, at := c.Inbox, c.At
	switch len(keys) {
	case 0:
	case 1:
		batch.Queue(p.insertKey, pgUUID(keys[0].MessageID), keys[0].Stage, at)
	default:
		batch.Queue(p.insertKeys,
			column(keys, func(k driver.InboxKey) pgtype.UUID { return pgUUID(k.MessageID) }),
			column(keys, func(k driver.InboxKey) string { return k.Stage }),
			at)
	}
}

func (p *pipeline) queueOutbox(batch *pgx.Batch, c sqlstore.Commit) {
	type record = sqlstore.Record
	rows := c.Outbox
	switch len(rows) {
	case 0:
	case 1:
		batch.Queue(p.insertRow, rows[0].Values(idArgument)...)
	default:
		batch.Queue(p.insertRows,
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
