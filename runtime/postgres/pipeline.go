package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

const commit = "COMMIT"

// A pipeline holds a commit's INSERTs. One row, the usual case, is cheaper without arrays.
type pipeline struct{ insertKey, insertKeys, insertRow, insertRows, insertTimer string }

func newPipeline(site *sqlstore.Site) *pipeline {
	inbox, outbox := site.Qualify(sqlstore.InsertInbox), site.Qualify(sqlstore.InsertOutbox)
	return &pipeline{
		insertKey:  inbox + "VALUES ($1, $2, $3)",
		insertKeys: inbox + "SELECT *, $3::bigint FROM unnest($1::uuid[], $2::text[])",
		insertRow:  outbox + "VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
		insertRows: outbox + `SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[],
			$4::text[], $5::smallint[], $6::bytea[], $7::bytea[], $8::bytea[])`,
		insertTimer: site.Qualify(sqlstore.InsertTimer) + "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
	}
}

// commit sends all of a commit at once. After an error the server skips the
// rest, so a duplicate key keeps the COMMIT from running.
func (p *pipeline) commit(ctx context.Context, sess *sqlpool.Session, changes driver.Changes, more bool) error {
	begun, chain := sess.InTx(), sess.WantsChain(more)
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, 4)}
	if !begun {
		batch.Queue("BEGIN")
	}
	p.queueInbox(batch, changes.Inbox, changes.At.UnixMilli())
	p.queueOutbox(batch, sqlstore.Records(changes.Outbox))
	for _, timer := range sqlstore.TimerRows(changes.Outbox, idArgument) {
		batch.Queue(p.insertTimer, timer...)
	}
	batch.Queue(commit)
	upToCommit := batch.QueuedQueries
	if chain {
		// COMMIT AND CHAIN would pass this transaction's isolation level on.
		batch.Queue("BEGIN")
	}

	sess.Began = time.Now()
	var afterCommit error
	err := withPgx(sess.Conn.Conn, func(conn *pgx.Conn) error {
		const inTransaction = 'T'
		if begun && conn.PgConn().TxStatus() != inTransaction {
			return sqltx.ErrTxEnded
		}
		results := conn.SendBatch(ctx, batch)
		defer func() { afterCommit = results.Close() }()
		for _, statement := range upToCommit {
			tag, err := results.Exec()
			if err != nil {
				return p.describe(statement.SQL, err)
			}
			if statement.SQL == commit && tag.String() != commit { // an aborted transaction answers ROLLBACK
				return sqltx.ErrTxEnded
			}
		}
		return nil
	})
	switch {
	case err != nil:
	case afterCommit != nil: // the commit stands, but the connection has failed
		sess.Drop()
	case !chain:
		sess.Began = time.Time{}
	}
	return err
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

func (p *pipeline) queueInbox(batch *pgx.Batch, keys []driver.InboxKey, at int64) {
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

func (p *pipeline) queueOutbox(batch *pgx.Batch, rows []sqlstore.Record) {
	type record = sqlstore.Record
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
