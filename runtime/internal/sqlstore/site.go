package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

// A Site says where a store's tables are, and how they are reached. The first
// Migrate fixes it, so nothing that a stage sets can lead a statement elsewhere.
type Site struct {
	// Schema is quoted for use in SQL, as are the values of Strays.
	Schema string
	// Strays holds the schema of each table that a migration has put elsewhere.
	Strays map[string]string
	// Route says how the server is reached.
	Route sqlpool.Route
	// Pipeline, if set, takes the place of the commit's separate statements.
	Pipeline Pipeline
	// Unprepared goes before the arguments of a statement in the application's own
	// transaction, whose connection the route's Adapt may not have seen.
	Unprepared []any
}

// Qualify puts the schema before the name of each of the runtime's tables.
func (site *Site) Qualify(query string) string {
	if site.Schema == "" {
		return query
	}
	for table, schema := range site.Strays {
		query = strings.ReplaceAll(query, " "+table, " "+schema+"."+table)
	}
	return strings.ReplaceAll(query, " mats_", " "+site.Schema+".mats_")
}

// schemas lists those that hold the runtime's tables, the main one first.
func (site *Site) schemas() string {
	list := site.Schema
	for _, schema := range site.Strays {
		list += ", " + schema
	}
	return list
}

// CheckTx implements driver.Transactions.
func (s *Store) CheckTx(ctx context.Context, tx *sqlx.Tx) error {
	if isFrom(tx.Tx, s.DB().DB) {
		return nil
	}
	var theirs string
	if err := tx.GetContext(ctx, &theirs, s.dialect.Schema.Identity, s.site.Load().Unprepared...); err != nil {
		return fmt.Errorf("cannot tell whether the transaction is on the node's database: %w", err)
	}
	if known := s.identity.Load(); known != nil && *known == theirs {
		return nil
	}
	// The server may have restarted or failed over since the store last asked.
	var ours string
	if err := s.read(ctx, s.dialect.Schema.Identity, nil, []any{&ours}, nil); err != nil {
		return s.pool.Failed("identify the node's database", err)
	}
	s.identity.Store(&ours)
	if theirs != ours {
		return fmt.Errorf("the transaction is on another database (%s) than the node's (%s)", cmp.Or(theirs, "unnamed"), ours)
	}
	return nil
}

// isFrom reports whether tx is known to come from pool, which spares the usual
// case a round trip. database/sql has no method that tells.
func isFrom(tx *sql.Tx, pool *sql.DB) bool {
	owner := reflect.ValueOf(tx).Elem().FieldByName("db")
	return owner.Kind() == reflect.Pointer && owner.Pointer() == reflect.ValueOf(pool).Pointer()
}
