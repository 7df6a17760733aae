package mysql

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"strings"
	"sync"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlstore"
)

func locate(ctx context.Context, conn *sqlx.Conn) (site sqlstore.Site, err error) {
	var name sql.NullString
	var autocommit bool
	if err := conn.QueryRowContext(ctx, "SELECT database(), @@autocommit").Scan(&name, &autocommit); err != nil {
		return site, err
	}
	if !autocommit { // any read would leave a transaction open in the pool
		return site, errors.New("the pool's connections have autocommit off: add autocommit=1 to the DSN")
	}
	if !name.Valid {
		return site, errors.New("the pool's connections have no database: name one in the DSN")
	}
	site.Schema = "`" + strings.ReplaceAll(name.String, "`", "``") + "`"

	var detaches bool
	err = conn.GetContext(ctx, &detaches, "SELECT @@global.xa_detach_on_prepare OR @@session.xa_detach_on_prepare")
	if number(err) == unknownVariable { // MariaDB, or MySQL before 8.0.29
		return site, nil
	}
	if detaches {
		site.Route.Adapt = new(attachedConns).adapt
	}
	return site, err
}

// maxAttached bounds how many closed connections attachedConns keeps in memory.
const maxAttached = 256

// attachedConns are the connections that have xa_detach_on_prepare off. With it on,
// MySQL refuses temporary tables in an XA transaction, even if that is never prepared.
type attachedConns struct {
	mu    sync.Mutex
	conns map[any]bool
}

func (a *attachedConns) adapt(ctx context.Context, conn *sql.Conn) error {
	var key any
	if err := conn.Raw(func(raw any) error { key = raw; return nil }); err != nil {
		return err
	}
	if !reflect.ValueOf(key).Comparable() { // the driver has been wrapped
		key = conn
	}
	a.mu.Lock()
	known := a.conns[key]
	a.mu.Unlock()
	if known {
		return nil
	}
	// A user who may not do this can do all else, and is told if a stage needs it.
	if _, err := conn.ExecContext(ctx, "SET SESSION xa_detach_on_prepare = OFF"); err != nil && number(err) != accessDenied {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.conns == nil || len(a.conns) == maxAttached {
		a.conns = map[any]bool{}
	}
	a.conns[key] = true
	return nil
}
