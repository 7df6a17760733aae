package postgres

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

// createdByService is the comment on mats_schema where a service, and not a
// migration tool or the first release, has created the tables.
const createdByService = "'Created by a matsgen service for its own use.'"

// findSchema selects the first schema of the search path that has the tables, or
// else its first. A role whose own schema comes first passes over tables that it
// cannot have been using: another role's, which it may not write or which that
// role's service has created for itself.
const findSchema = `SELECT coalesce((
	SELECT path.name
	FROM unnest(current_schemas(false)) WITH ORDINALITY AS path (name, position)
	JOIN pg_catalog.pg_namespace AS n ON n.nspname = path.name
	JOIN pg_catalog.pg_class AS c ON c.relnamespace = n.oid AND c.relname = 'mats_schema'
	WHERE path.position = 1
		OR pg_get_userbyid(c.relowner) = current_user
		OR NOT EXISTS (SELECT 1 FROM pg_catalog.pg_namespace
			WHERE nspname = current_schema() AND current_user IN (nspname, pg_get_userbyid(nspowner)))
		OR obj_description(c.oid, 'pg_class') IS DISTINCT FROM ` + createdByService + `
			AND EXISTS (SELECT 1 FROM pg_catalog.pg_class AS t WHERE t.relnamespace = n.oid
				AND t.relname IN ('mats_inbox', 'mats_outbox') AND has_table_privilege(t.oid, 'INSERT'))
	ORDER BY path.position LIMIT 1), current_schema())::text`

// findStrays selects the later tables that are in the first schema of the search
// path, apart from the others. A migration tool puts them there, as did the first release.
const findStrays = `SELECT json_object_agg(tablename, quote_ident(schemaname)) FROM pg_catalog.pg_tables
	WHERE schemaname = current_schema() AND tablename IN ('mats_waits', 'mats_wait_parts', 'mats_settings', 'mats_keys', 'mats_latest', 'mats_timers')
		AND tablename NOT IN (SELECT tablename FROM pg_catalog.pg_tables WHERE schemaname = $1)`

// locate prepares no statement, as it has yet to learn whether that would work.
func locate(ctx context.Context, conn *sqlx.Conn) (site sqlstore.Site, err error) {
	err = withPgx(conn.Conn, func(conn *pgx.Conn) error {
		pooled, err := isPooled(ctx, conn)
		if err != nil {
			return err
		}
		if pooled {
			site.Route, site.Unprepared = sqlpool.Route{Pooled: true, Adapt: unprepare}, []any{pgx.QueryExecModeExec}
		}
		var schema sql.NullString
		if err := conn.QueryRow(ctx, findSchema, pgx.QueryExecModeExec).Scan(&schema); err != nil {
			return err
		}
		if !schema.Valid {
			return errors.New("the search path names no schema that exists and that this role may use")
		}
		site.Schema = pgx.Identifier{schema.String}.Sanitize()
		return conn.QueryRow(ctx, findStrays, pgx.QueryExecModeExec, schema.String).Scan(&site.Strays)
	})
	site.Pipeline = newPipeline(&site)
	return site, err
}
