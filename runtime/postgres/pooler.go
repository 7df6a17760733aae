package postgres

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// Behind a pooler such as PgBouncer, each transaction may get another server
// connection, so nothing can be left on one: no prepared statement, and no setting.

// isPooled relies on the process id that a client is told when it connects. A
// pooler has to make one up.
func isPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var backend int64
	err := conn.QueryRow(ctx, "SELECT pg_catalog.pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend)
	return err == nil && backend != int64(conn.PgConn().PID()), err
}

// avoidNames chooses a mode that leaves no statement on the server. It still has
// the server describe each one once, so arguments are encoded just as before.
func avoidNames(config *pgx.ConnConfig) {
	if config.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement {
		return
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if config.DescriptionCacheCapacity == 0 {
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
}

// A connector makes the connections of Open's pool, in the way that suits what it
// finds at the other end.
type connector struct {
	sqldriver.Connector
	throughPooler sqldriver.Connector
	pooled        atomic.Bool
}

func newConnector(config pgx.ConnConfig) *connector {
	c := &connector{Connector: stdlib.GetConnector(config)}
	avoidNames(&config)
	c.throughPooler = stdlib.GetConnector(config)
	return c
}

func (c *connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	if !c.pooled.Load() {
		conn, err := c.Connector.Connect(ctx)
		if err != nil {
			return nil, err
		}
		pooled, err := setUp(ctx, conn.(*stdlib.Conn).Conn())
		if err == nil && !pooled {
			return conn, nil
		}
		conn.Close()
		if err != nil {
			return nil, err
		}
		c.pooled.Store(true)
	}
	conn, err := c.throughPooler.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return pooledConn{conn.(*stdlib.Conn)}, nil
}

// setUp has the server notice a vanished client, and release its locks, in half a minute
// instead of two hours. It overrides only defaults, and nothing behind a pooler.
func setUp(ctx context.Context, conn *pgx.Conn) (pooled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if pooled, err = isPooled(ctx, conn); pooled || err != nil {
		return pooled, err
	}
	_, err = conn.Exec(ctx, `SELECT set_config(name, wanted, false)
		FROM (VALUES ('tcp_keepalives_idle', '15'), ('tcp_keepalives_interval', '5'),
			('tcp_keepalives_count', '3'), ('tcp_user_timeout', '30000')) AS w (name, wanted)
		JOIN pg_catalog.pg_settings USING (name) WHERE source = 'default'`)
	if _, refused := errors.AsType[*pgconn.PgError](err); refused && !conn.IsClosed() {
		return false, nil // the connection is usable without
	}
	return false, err
}

// stdConn is embedded under this name so that its method Conn is not hidden.
type stdConn = stdlib.Conn

// A pooledConn keeps a statement that the application prepares as mere text.
type pooledConn struct{ *stdConn }

func (c pooledConn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	if c.Conn().IsClosed() {
		return nil, sqldriver.ErrBadConn
	}
	if _, err := c.Conn().Prepare(ctx, "", query); err != nil {
		return nil, err
	}
	return sqltx.TextStmt(c.stdConn, query), nil
}

// unprepare is avoidNames for a connection of the application's own pool, which is
// open already. pgx hands out only copies of its configuration, hence the reflection.
func unprepare(_ context.Context, conn *sql.Conn) error {
	return withPgx(conn, func(conn *pgx.Conn) error {
		field := reflect.ValueOf(conn).Elem().FieldByName("config")
		if field.IsValid() && field.Type() == reflect.TypeFor[*pgx.ConnConfig]() {
			avoidNames((*pgx.ConnConfig)(field.UnsafePointer()))
		} else if conn.Config().DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			return errors.New("postgres: the pool leads to a pooler: add default_query_exec_mode=cache_describe to its URL, or use postgres.Open")
		}
		return nil
	})
}

// disconnect keeps a pgxpool.Pool from reusing a connection that the store has given up on.
func disconnect(raw any) {
	if std, ok := raw.(pgxHolder); ok {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = std.Conn().Close(ctx)
	}
}

type pgxHolder interface{ Conn() *pgx.Conn }

// withPgx lends the pgx connection behind conn.
func withPgx(conn *sql.Conn, use func(*pgx.Conn) error) error {
	return conn.Raw(func(raw any) error {
		std, ok := raw.(pgxHolder)
		if !ok {
			return fmt.Errorf(`postgres: the pool uses %T: open it with the driver "pgx" of `+
				"github.com/jackc/pgx/v5/stdlib, or use postgres.Open", raw)
		}
		return use(std.Conn())
	})
}
