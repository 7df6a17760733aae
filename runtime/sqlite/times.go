package sqlite

import (
	"context"
	"database/sql/driver"
	"strings"
	"time"

	"modernc.org/sqlite"
)

// The driver stores a time as Time.String writes it, but cannot read that back if
// the zone has no usual abbreviation, as after JSON. The types here complete the
// reading. To store another format instead would make new times unequal to the
// same ones in existing rows.

type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	opened, err := c.Connector.Connect(ctx)
	if full, ok := opened.(driverConn); ok && err == nil {
		return conn{full}, nil
	}
	return opened, err
}

// driverConn has what database/sql uses, and what the driver offers through Conn.Raw.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	sqlite.FileControl
	sqlite.HookRegisterer
	RegisterAuthorizer(sqlite.AuthorizerFn) error
	ColumnInfo(query string) ([]sqlite.ColumnInfo, error)
	IsReadOnly(schema string) (bool, error)
	Status(op sqlite.DBStatusOp, reset bool) (current, high int, err error)
	Serialize() ([]byte, error)
	Deserialize([]byte) error
	NewBackup(uri string) (*sqlite.Backup, error)
	NewRestore(uri string) (*sqlite.Backup, error)
}

type conn struct{ driverConn }

func (c conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return readingTimes(c.driverConn.QueryContext(ctx, query, args))
}

func (c conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := c.driverConn.PrepareContext(ctx, query)
	if full, ok := prepared.(driverStmt); ok && err == nil {
		return stmt{full}, nil
	}
	return prepared, err
}

type driverStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

type stmt struct{ driverStmt }

func (s stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return readingTimes(s.driverStmt.QueryContext(ctx, args))
}

type driverRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeLength
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
	driver.RowsColumnTypeScanType
}

type rows struct{ driverRows }

func readingTimes(result driver.Rows, err error) (driver.Rows, error) {
	if full, ok := result.(driverRows); ok && err == nil {
		return rows{full}, nil
	}
	return result, err
}

func (r rows) Next(dest []driver.Value) error {
	if err := r.driverRows.Next(dest); err != nil {
		return err
	}
	for i, value := range dest {
		text, ok := value.(string)
		if !ok {
			continue
		}
		switch r.ColumnTypeDatabaseTypeName(i) {
		case "DATE", "DATETIME", "TIMESTAMP": // the types that the driver reads as times
			if t, ok := parseTime(text); ok {
				dest[i] = t
			}
		}
	}
	return nil
}

// parseTime reads the date, the time of day and the offset, and ignores the zone's name.
func parseTime(text string) (time.Time, bool) {
	fields := strings.SplitN(text, " ", 4)
	if len(fields) < 4 {
		return time.Time{}, false
	}
	t, err := time.Parse("2006-01-02 15:04:05.999999999 -0700", strings.Join(fields[:3], " "))
	return t, err == nil
}
