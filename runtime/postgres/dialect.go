package postgres

import (
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// The store's own transactions need each statement to see the latest commits,
// whatever the database's default.
const beginOwn = "BEGIN ISOLATION LEVEL READ COMMITTED"

var dialect = sqlstore.Dialect{
	Pool: sqlpool.Dialect{Rollback: []string{"ROLLBACK"}, Classify: classify, Disconnect: disconnect},
	Tx: sqltx.Dialect{
		Name: "postgres", Begin: "BEGIN", BeginReadCommitted: beginOwn, BeginOwn: []string{beginOwn},
		LimitLockWaits: "SET LOCAL lock_timeout = %d", IsLockTimeout: isLockTimeout,
		ExecAfter: execAfter, CanFollow: canFollow,
	},
	Schema: sqlstore.Schema{
		Migrations: Migrations,
		Locate:     locate,
		// Even a copy of the server's files has another start time.
		Identity: `SELECT current_database() || ' on the server started at ' ||
			to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')`,
		Begin: []string{beginOwn + "; SELECT pg_advisory_xact_lock(x'6d61747367656e'::bigint)"}, // "matsgen"
		Use:   "SET LOCAL search_path = %s",
		// to_regclass could answer from a cache filled before the lock was granted.
		Exists: `SELECT EXISTS (SELECT 1 FROM pg_catalog.pg_tables
			WHERE tablename = 'mats_schema' AND schemaname = ANY (current_schemas(false)))`,
		Created: "COMMENT ON TABLE mats_schema IS " + createdByService,
	},
	Arguments: sqlstore.Arguments{
		Bind:   sqlx.DOLLAR,
		ID:     idArgument,
		AnyID:  func(ids []uuid.UUID) (string, []any) { return "id = ANY (?)", []any{column(ids, pgUUID)} },
		Replan: []any{pgx.QueryExecModeExec},
	},
	Keys: keySQL,
	SQL: sqlstore.SQL{
		Commit: []string{commit},
		// The outbox swings between empty and huge faster than its statistics follow,
		// and plans are cached, so the planner is left no choice but the indexes.
		BeginChore: []string{beginOwn + "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; " +
			"SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL synchronous_commit = off"},
		ForUpdate:  "FOR UPDATE",
		SkipLocked: "FOR UPDATE SKIP LOCKED",
		// A gather's answers take turns for its row, so each round trip holds up all the others.
		AddPart: `WITH counted AS (
				UPDATE mats_waits SET parts = parts + 1, size = size + ? WHERE id = ? AND timer <> ? AND parts < ? RETURNING id, parts, size
			), added AS (
				INSERT INTO mats_wait_parts (wait_id, branch, body) SELECT id, ?::integer, ?::bytea FROM counted
			)
			SELECT parts, size FROM counted`,
		Prune: `DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM %[1]s WHERE recorded_at < ? ORDER BY recorded_at LIMIT ? FOR UPDATE SKIP LOCKED))`,
	},
}

// pgUUID spares pgx the detour through text that it takes for a uuid.UUID.
func pgUUID(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

func idArgument(id uuid.UUID) any { return pgUUID(id) }

// column makes an array argument of one value from each row. A slice would be encoded by reflection.
func column[Row, Value any](rows []Row, value func(Row) Value) pgtype.FlatArray[Value] {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}
