package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

const xid = "'" + sqlpool.SessionName + "'"

var beginOwn = []string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN"}

// deleteJoined starts a DELETE that finds its rows by a join on the primary key.
// sql_safe_updates would refuse that for having no WHERE, so it is off for the one
// statement: MariaDB reads the first comment, and MySQL the second.
const deleteJoined = "/*M! SET STATEMENT sql_safe_updates = 0 FOR */ DELETE /*+ SET_VAR(sql_safe_updates = 0) */ t FROM "

var dialect = sqlstore.Dialect{
	Pool: sqlpool.Dialect{
		// A procedure may have turned autocommit off before its COMMIT was refused.
		Rollback: []string{"XA END " + xid, "XA ROLLBACK " + xid, "SET autocommit = 1"},
		Classify: classify,
	},
	// After a plain BEGIN, a savepoint could tell that something had committed half
	// a stage, but only XA prevents it. It also takes one round trip less.
	Tx: sqltx.Dialect{MySQLSyntax: true, Begin: "XA START " + xid, BeginOwn: beginOwn, Interrupt: interrupt},
	Schema: sqlstore.Schema{
		Migrations: Migrations,
		Locate:     locate,
		Identity:   "SELECT concat_ws('', database(), ' on ', @@hostname, ':', @@port, ' in ', @@datadir)",
		Use:        "USE %s",
		Exists: `SELECT EXISTS (SELECT 1 FROM information_schema.tables
			WHERE table_schema = database() AND table_name = 'mats_schema')`,
	},
	Arguments: sqlstore.Arguments{Bind: sqlx.QUESTION, ID: sqlstore.BinaryID, Inline: inline, Insert: insert},
	SQL: sqlstore.SQL{
		Commit: []string{"XA END " + xid, "XA COMMIT " + xid + " ONE PHASE"},
		// At the default level, chores would lock the gaps that stages insert into.
		BeginChore: beginOwn,
		Size:       "size",
		// InnoDB locks each row that it looks at, and the optimizer likes to scan a small table.
		ForceIndex: true,
		DeleteIDs:  deleteIDs,
		// A comparison of rows would not narrow the range of an index.
		After:      "(%[1]s = ? AND id > ? OR %[1]s > ?)",
		ForUpdate:  "FOR UPDATE",
		NoWait:     "FOR UPDATE NOWAIT",
		SkipLocked: "FOR UPDATE SKIP LOCKED",
		Prune: deleteJoined + `(SELECT message_id, stage FROM %[1]s FORCE INDEX (by_time)
				WHERE recorded_at < ? ORDER BY recorded_at LIMIT ? FOR UPDATE SKIP LOCKED) AS expired
			STRAIGHT_JOIN %[1]s AS t FORCE INDEX (PRIMARY) ON t.message_id = expired.message_id AND t.stage = expired.stage`,
		AddRuns:   "ON DUPLICATE KEY UPDATE runs = runs + VALUES(runs), recorded_at = VALUES(recorded_at)",
		SkipTaken: " ON DUPLICATE KEY UPDATE id = id",
	},
	Keys: sqlstore.KeySQL{
		KeepKey: "ON DUPLICATE KEY UPDATE id = id",
		ShiftLatest: `ON DUPLICATE KEY UPDATE previous = latest, previous_at = recorded_at,
			latest = VALUES(latest), recorded_at = VALUES(recorded_at)`,
		Returning: [2]string{" /*M!", " */"}, // only MariaDB has it
		// With clientFoundRows, ON DUPLICATE KEY would count a row that was there as one that is new.
		Remember: "INSERT IGNORE INTO mats_inbox (message_id, stage, recorded_at) VALUES (?, ?, ?)",
	},
}

// deleteIDs joins, because for a list of ids MariaDB may scan the table in spite
// of FORCE INDEX, and then waits for the rows of every open transaction.
func deleteIDs(table string, ids []uuid.UUID) string {
	selects := make([]string, len(ids))
	for i, id := range ids {
		selects[i] = fmt.Sprintf("SELECT x'%x' AS id", id[:])
	}
	return deleteJoined + "(" + strings.Join(selects, " UNION ALL ") + ") AS sent " +
		"STRAIGHT_JOIN " + table + " AS t FORCE INDEX (PRIMARY) ON t.id = sent.id"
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

// maxInline is the most data that is sent as text, at twice its size.
const maxInline = 32 << 10

// insert does not leave the choice of protocol to the pool's settings. Text saves
// a small statement the round trip of preparing it, but would push a large one
// over max_allowed_packet.
func insert(ctx context.Context, to sqlstore.Execer, statement string, args []any) error {
	if sqlstore.Size(args) <= maxInline {
		_, err := to.ExecContext(ctx, inline(statement, args))
		return err
	}
	prepared, err := to.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	_, err = prepared.ExecContext(ctx, args...)
	return err
}

// inline puts integers, strings and bytes in the place of parameters. Hexadecimal
// needs no escaping, and means the same in every character set and SQL mode.
func inline(statement string, args []any) string {
	var text strings.Builder
	text.Grow(len(statement) + 2*sqlstore.Size(args) + 8*len(args))
	quoted := strings.LastIndexByte(statement, '`') + 1 // the database's name may hold a question mark
	text.WriteString(statement[:quoted])
	statement = statement[quoted:]
	for _, arg := range args {
		var before string
		before, statement, _ = strings.Cut(statement, "?")
		switch arg.(type) {
		case string, []byte:
			fmt.Fprintf(&text, "%sx'%x'", before, arg)
		default:
			fmt.Fprintf(&text, "%s%d", before, arg)
		}
	}
	text.WriteString(statement)
	return text.String()
}
