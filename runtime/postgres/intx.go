package postgres

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"io"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
	"github.com/matsgen/matsgen/runtime/mats"
)

// InTx is [mats.InTx] for a transaction of pgx's.
func InTx(tx pgx.Tx) mats.SendOption {
	return engine.SendFunc(func(s *engine.Send) error {
		if tx == nil {
			return errors.New("the transaction given to InTx is nil")
		}
		s.CallersTx = callersTx{tx: tx}
		return nil
	})
}

// callersTx runs the store's statements in a pgx.Tx. Those are written for database/sql,
// so they pass through bridge, whose driver finds the transaction in the context.
type callersTx struct {
	driver.Querier // nil, for the methods that a store does not call
	tx             pgx.Tx
}

type txKey struct{}

var bridge = sync.OnceValue(func() *sql.DB { return sql.OpenDB(bridgeConn{}) })

func (c callersTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tag, err := c.tx.Exec(ctx, query, args...)
	return sqldriver.RowsAffected(tag.RowsAffected()), err
}

func (c callersTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return bridge().QueryContext(context.WithValue(ctx, txKey{}, c.tx), query, args...)
}

func (c callersTx) Rollback() error {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	return c.tx.Rollback(ctx)
}

// bridgeConn is the bridge's driver, connector and connection.
type bridgeConn struct {
	sqldriver.Conn // nil, for Begin and Prepare, which database/sql does not call
}

func (c bridgeConn) Driver() sqldriver.Driver                        { return c }
func (c bridgeConn) Connect(context.Context) (sqldriver.Conn, error) { return c, nil }
func (c bridgeConn) Open(string) (sqldriver.Conn, error)             { return c, nil }
func (bridgeConn) CheckNamedValue(*sqldriver.NamedValue) error       { return nil }
func (bridgeConn) Close() error                                      { return nil }

func (bridgeConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	rows, err := ctx.Value(txKey{}).(pgx.Tx).Query(ctx, query, sqltx.Arguments(args)...)
	return bridgeRows{rows}, err
}

type bridgeRows struct{ rows pgx.Rows }

func (r bridgeRows) Columns() []string { return make([]string, len(r.rows.FieldDescriptions())) }

func (r bridgeRows) Close() error {
	r.rows.Close()
	return r.rows.Err()
}

func (r bridgeRows) Next(dest []sqldriver.Value) error {
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), io.EOF)
	}
	types := pgtype.NewMap() // The application may have replaced the connection's codecs.
	for i, field := range r.rows.FieldDescriptions() {
		if err := types.Scan(field.DataTypeOID, field.Format, r.rows.RawValues()[i], valueScanner{&dest[i]}); err != nil {
			return err
		}
	}
	return nil
}

// A valueScanner has pgx convert a value as it does for database/sql.
type valueScanner struct{ to *sqldriver.Value }

func (s valueScanner) Scan(value any) error {
	*s.to = value
	return nil
}
