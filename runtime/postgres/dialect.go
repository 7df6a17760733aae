package postgres

import (
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

// The store's own transactions need each statement to see the latest commits,
// whatever the database's default.
const (
	beginReadCommitted = "BEGIN ISOLATION LEVEL READ COMMITTED"
	beginOwn           = beginReadCommitted + "; "
)

var dialect = sqlstore.Dialect{
	Bind: sqlx.DOLLAR,

	Migrations: Migrations,
	Locate:     locate,
	// Even a copy of the server's files has another start time.
	Identity: `SELECT current_database() || ' on the server started at ' ||
		to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')`,
	UseSchema: "SET LOCAL search_path = %s",
	Created:   "COMMENT ON TABLE mats_schema IS " + createdByService,
	// to_regclass could answer from a cache filled before the lock was granted.
	HasSchema: `SELECT EXISTS (SELECT 1 FROM pg_catalog.pg_tables
		WHERE tablename = 'mats_schema' AND schemaname = ANY (current_schemas(false)))`,
	BeginMigration: []string{beginOwn + "SELECT pg_advisory_xact_lock(x'6d61747367656e'::bigint)"}, // "matsgen"

	Begin:              "BEGIN",
	BeginReadCommitted: beginReadCommitted,
	Rollback:           []string{"ROLLBACK"},
	Pipeline:           pipeline,
	ExecAfter:          execAfter,
	CanFollow:          canFollow,

	BeginOwn: []string{beginOwn},
	// The outbox swings between empty and huge faster than its statistics follow,
	// and plans are cached, so the planner is left no choice but the indexes.
	BeginChore: []string{beginOwn + "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; " +
		"SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL synchronous_commit = off"},
	ForUpdate:  "FOR UPDATE",
	SkipLocked: "FOR UPDATE SKIP LOCKED",
	Prune: `DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM %[1]s WHERE recorded_at < ? ORDER BY recorded_at LIMIT ? FOR UPDATE SKIP LOCKED))`,
	AddRuns:   sqlstore.AddRunsOnConflict,
	SkipTaken: sqlstore.SkipTakenOnConflict,
	Replan:    []any{pgx.QueryExecModeExec},

	ID: idArgument,
	AnyID: func(ids []uuid.UUID) (string, []any) {
		return "id = ANY (?)", []any{column(ids, pgUUID)}
	},

	Classify:    classify,
	IsDuplicate: isDuplicate,
	IsBadValue:  isBadValue,
}

// pgUUID spares pgx the detour through text that it takes for a uuid.UUID.
func pgUUID(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

func idArgument(id uuid.UUID) any { return pgUUID(id) }

// column makes an array argument of one value from each row.
func column[Row, Value any](rows []Row, value func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}
