package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"strings"

	"github.com/jmoiron/sqlx"
)

// A Site says where a store's tables are, and how they are reached. The first
// Migrate fixes it, so nothing that a stage sets can lead a statement elsewhere.
type Site struct {
	// Schema is quoted for use in SQL, as are the values of Strays.
	Schema string
	// Strays holds the schema of each table that a migration has put elsewhere.
	Strays map[string]string
	// Pooled says that a pooler stands between the store and the database.
	Pooled bool
	// Adapt, if set, readies a connection each time that the store takes one.
	Adapt func(context.Context, *sql.Conn) error
	// Unprepared goes before the arguments of a statement in the application's own
	// transaction, whose connection Adapt may not have seen.
	Unprepared []any
}

// qualify puts the schema before the name of each of the runtime's tables.
func (s *Store) qualify(query string) string {
	site := s.site.Load()
	if site.Schema == "" {
		return query
	}
	for table, schema := range site.Strays {
		query = strings.ReplaceAll(query, " "+table, " "+schema+"."+table)
	}
	return strings.ReplaceAll(query, " mats_", " "+site.Schema+".mats_")
}

// bind turns a statement of the store's into one for the database.
func (s *Store) bind(query string) string { return s.qualify(sqlx.Rebind(s.dialect.Bind, query)) }

// CheckTx implements driver.Store.
func (s *Store) CheckTx(ctx context.Context, tx *sqlx.Tx) error {
	if isFrom(tx.Tx, s.pool.DB) {
		return nil
	}
	var theirs string
	if err := tx.GetContext(ctx, &theirs, s.dialect.Identity, s.site.Load().Unprepared...); err != nil {
		return fmt.Errorf("cannot tell whether the transaction is on the node's database: %w", err)
	}
	if known := s.identity.Load(); known != nil && *known == theirs {
		return nil
	}
	// The server may have restarted or failed over since the store last asked.
	var ours string
	if err := s.db.GetContext(ctx, &ours, s.dialect.Identity); err != nil {
		return s.failed("identify the node's database", err)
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
