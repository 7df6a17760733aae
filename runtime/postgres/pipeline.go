package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

const (
	commit = "COMMIT"
	// inTransaction is the status of a connection whose transaction is open, and has not failed.
	inTransaction = 'T'
)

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

// Steps implements sqlstore.Pipeline.
func (p *pipeline) Steps(changes driver.Changes) []sqlpool.Step {
	all := make(steps, 0, 3)
	p.addInbox(&all, changes.Inbox, changes.At.UnixMilli())
	p.addOutbox(&all, sqlstore.Records(changes.Outbox))
	for _, timer := range sqlstore.TimerRows(changes.Outbox, idArgument) {
		all.add(p.insertTimer, timer...)
	}
	all.add(commit)
	return all
}

type steps []sqlpool.Step

func (s *steps) add(sql string, args ...any) { *s = append(*s, sqlpool.Step{SQL: sql, Args: args}) }

// Commit implements sqlstore.Pipeline. After an error the server skips the rest, so a
// duplicate key keeps the COMMIT from running.
func (p *pipeline) Commit(ctx context.Context, sess *sqlpool.Session, steps []sqlpool.Step, more bool) error {
	var opening []string
	if !sess.InTx() {
		opening = []string{"BEGIN"}
	}
	sess.Began = time.Now()
	var chain, broken bool
	err := withPgx(sess.Conn.Conn, func(conn *pgx.Conn) error {
		if opening == nil && conn.PgConn().TxStatus() != inTransaction {
			return sqltx.ErrTxEnded
		}
		statements, all := preparedOn(conn), steps
		if chain = len(statements.missing) == 0 && sess.WantsChain(more); chain {
			// COMMIT AND CHAIN would pass this transaction's isolation level on.
			all = append(slices.Clip(steps), sqlpool.Step{SQL: "BEGIN"})
		}
		results, err := startBatch(ctx, conn, opening, all)
		if err != nil {
			return describe("BEGIN", err)
		}
		err = readCommit(results, steps)
		if broken = results.Close() != nil; err == nil && !broken {
			statements.prepareMissing(ctx, conn)
			broken = conn.IsClosed()
		}
		return err
	})
	switch {
	case err != nil:
	case broken: // the commit stands, but the connection has failed
		sess.Drop()
	case !chain:
		sess.Began = time.Time{}
	}
	return err
}

func readCommit(from results, steps []sqlpool.Step) error {
	for _, step := range steps {
		tag, err := from.Exec()
		if err != nil {
			return describe(step.SQL, err)
		}
		if step.SQL == commit && tag.String() != commit { // an aborted transaction answers ROLLBACK
			return sqltx.ErrTxEnded
		}
	}
	return nil
}

func describe(statement string, err error) error {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || fatal(answer):
		// Only an ordinary error from the server proves that it did not commit.
		return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	case answer.Code == uniqueViolation && strings.Contains(statement, "mats_inbox ("):
		return fmt.Errorf("%w: %w", driver.ErrDuplicate, err)
	case statement == commit:
		return sqltx.AtCommit(err)
	}
	return err
}

func (p *pipeline) addInbox(to *steps, keys []driver.InboxKey, at int64) {
	switch len(keys) {
	case 0:
	case 1:
		to.add(p.insertKey, pgUUID(keys[0].MessageID), keys[0].Stage, at)
	default:
		to.add(p.insertKeys,
			column(keys, func(k driver.InboxKey) pgtype.UUID { return pgUUID(k.MessageID) }),
			column(keys, func(k driver.InboxKey) string { return k.Stage }),
			at)
	}
}

func (p *pipeline) addOutbox(to *steps, rows []sqlstore.Record) {
	type record = sqlstore.Record
	switch len(rows) {
	case 0:
	case 1:
		to.add(p.insertRow, rows[0].Values(idArgument)...)
	default:
		to.add(p.insertRows,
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
