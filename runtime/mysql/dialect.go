package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

const xid = "'" + sqlstore.SessionName + "'"

var beginOwn = []string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN"}

var dialect = sqlstore.Dialect{
	Bind:   sqlx.QUESTION,
	Syntax: sqlstore.MySQL,

	Migrations: Migrations,
	Locate:     locate,
	Identity:   "SELECT concat_ws('', database(), ' on ', @@hostname, ':', @@port, ' in ', @@datadir)",
	UseSchema:  "USE %s",
	HasSchema: `SELECT EXISTS (SELECT 1 FROM information_schema.tables
		WHERE table_schema = database() AND table_name = 'mats_schema')`,

	// After a plain BEGIN, a savepoint could tell that something had committed half
	// a stage, but only XA prevents it. It also takes one round trip less.
	Begin:  "XA START " + xid,
	Commit: []string{"XA END " + xid, "XA COMMIT " + xid + " ONE PHASE"},
	// A procedure may have turned autocommit off before its COMMIT was refused.
	Rollback:  []string{"XA END " + xid, "XA ROLLBACK " + xid, "SET autocommit = 1"},
	Interrupt: interrupt,

	// At the default level, chores would lock the gaps that stages insert into.
	BeginChore: beginOwn,
	BeginOwn:   beginOwn,
	// InnoDB locks each row that it looks at, and the optimizer likes to scan a
	// small table, so every statement that locks names its index.
	SelectDue:    "SELECT id, claims, size FROM mats_outbox FORCE INDEX (by_time)",
	UpdateOutbox: "UPDATE mats_outbox FORCE INDEX (PRIMARY)",
	DeleteOutbox: deleteOutbox,
	ForUpdate:    "FOR UPDATE",
	NoWait:       "FOR UPDATE NOWAIT",
	SkipLocked:   "FOR UPDATE SKIP LOCKED",
	Prune: `DELETE t FROM (SELECT message_id, stage FROM %[1]s FORCE INDEX (by_time)
			WHERE recorded_at < ? ORDER BY recorded_at LIMIT ? FOR UPDATE SKIP LOCKED) AS expired
		STRAIGHT_JOIN %[1]s AS t FORCE INDEX (PRIMARY) ON t.message_id = expired.message_id AND t.stage = expired.stage`,
	AddRuns:   "ON DUPLICATE KEY UPDATE runs = runs + VALUES(runs), recorded_at = VALUES(recorded_at)",
	SkipTaken: " ON DUPLICATE KEY UPDATE id = id",
	Insert:    insert,

	ID:    sqlstore.BinaryID,
	AnyID: sqlstore.AnyBinaryID,

	Classify:    classify,
	Explain:     explain,
	IsDuplicate: func(err error) bool { return number(err) == duplicateEntry },
	IsBadValue:  isBadValue,
}

// deleteOutbox joins, because for a list of ids MariaDB may scan the table in spite
// of FORCE INDEX, and then waits for the rows of every open transaction.
func deleteOutbox(ids []uuid.UUID) string {
	selects := make([]string, len(ids))
	for i, id := range ids {
		selects[i] = fmt.Sprintf("SELECT x'%x' AS id", id[:])
	}
	return "DELETE t FROM (" + strings.Join(selects, " UNION ALL ") + ") AS sent " +
		"STRAIGHT_JOIN mats_outbox AS t FORCE INDEX (PRIMARY) ON t.id = sent.id"
}

// interrupt needs no privilege: users may see and kill their own connections.
func interrupt(ctx context.Context, db *sqlx.DB, tag string) error {
	conn, err := db.Connx(ctx) // an id holds for one server
	if err != nil {
		return err
	}
	defer conn.Close()
	var id uint64
	if err := conn.GetContext(ctx, &id, "SELECT id FROM information_schema.processlist WHERE locate(?, info) = 1", tag); err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, fmt.Sprint("KILL ", id))
	return err
}
