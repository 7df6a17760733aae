package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"io"
	"reflect"
	"sync"

	"github.com/jmoiron/sqlx"
)

// Only database/sql can make a *sql.Rows, *sql.Row or *sql.Stmt, and it lets
// nobody watch them. So a loan hands out those of a private *sql.DB, the facade,
// whose driver is the loan itself. Nothing that the borrower does with them,
// be it a panic in a Scanner, can tie up the real connection.

// facade returns the loan's private pool.
func (l *loan) facade() *sqlx.DB {
	l.facadeMu.Lock()
	defer l.facadeMu.Unlock()
	if l.ended.Load() {
		return endedFacade()
	}
	if l.facadeDB == nil {
		db := *l.tx.manager.Pool.DB // for its name mapping and other settings
		db.DB = sql.OpenDB(facadeConn{loan: l})
		l.facadeDB = &db
	}
	return l.facadeDB
}

// endedFacade fails every call.
var endedFacade = sync.OnceValue(func() *sqlx.DB { return sqlx.NewDb(sql.OpenDB(facadeConn{}), "") })

// unwatched hides the end of a context from the facade, which would spend a
// goroutine on it, and fail a call without telling the loan.
type unwatched struct{ context.Context }

func (unwatched) Done() <-chan struct{} { return nil }

// facadeConn is the facade's driver, connector and connection.
type facadeConn struct {
	sqldriver.Conn // nil, for Begin and Prepare, which database/sql does not call
	loan           *loan
}

func (c facadeConn) Driver() sqldriver.Driver { return c }

func (c facadeConn) Connect(context.Context) (sqldriver.Conn, error) { return c.Open("") }

func (c facadeConn) Open(string) (sqldriver.Conn, error) {
	if c.loan == nil {
		return nil, errLoanEnded
	}
	return c, nil
}

// CheckNamedValue leaves arguments to the real driver. It tries a Valuer first,
// because one that panics during a query would lock the real connection for good.
func (facadeConn) CheckNamedValue(arg *sqldriver.NamedValue) error {
	if _, ok := arg.Value.(sqldriver.Valuer); ok {
		_, _ = sqldriver.DefaultParameterConverter.ConvertValue(arg.Value)
	}
	return nil
}

func (c facadeConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	if u, ok := ctx.(unwatched); ok {
		ctx = u.Context
	}
	return c.loan.query(ctx, query, arguments(args))
}

func (c facadeConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return c.loan.ExecContext(ctx, query, arguments(args)...)
}

func (c facadeConn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	return TextStmt(c, query), c.loan.check(ctx, query)
}

func (facadeConn) Close() error { return nil }

// TextStmt returns a statement that sends its text each time, and so keeps nothing
// prepared on the server.
func TextStmt(conn textConn, query string) sqldriver.Stmt { return textStmt{conn: conn, query: query} }

type textConn interface {
	sqldriver.ExecerContext
	sqldriver.QueryerContext
}

type textStmt struct {
	sqldriver.Stmt // nil, for Exec and Query, which database/sql does not call
	conn           textConn
	query          string
}

func (s textStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s textStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

func (textStmt) NumInput() int { return -1 }
func (textStmt) Close() error  { return nil }

// arguments restores what the borrower passed.
func arguments(named []sqldriver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
		if arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

// rows is a result as the facade's driver returns it. It streams from the
// connection until another statement needs that, and then moves what is left to
// memory. So statements may nest and overlap on every database.
type rows struct {
	loan    *loan
	ctx     context.Context
	release func()
	columns []*sql.ColumnType

	// The transaction's lock guards these.
	source  *sql.Rows // nil once detached from the connection
	targets []any     // scratch space for read
	spilled [][]sqldriver.Value
	err     error // follows the last row
}

func (r *rows) Next(dest []sqldriver.Value) error {
	r.loan.tx.mu.Lock()
	defer r.loan.tx.mu.Unlock()
	switch {
	case r.loan.ended.Load():
		return errLoanEnded
	case len(r.spilled) > 0:
		copy(dest, r.spilled[0])
		r.spilled[0] = nil
		r.spilled = r.spilled[1:]
		return nil
	case r.read(dest):
		return nil
	}
	return cmp.Or(r.err, io.EOF)
}

func (r *rows) Close() error {
	r.loan.tx.mu.Lock()
	defer r.loan.tx.mu.Unlock()
	r.spilled = nil
	r.detach()
	return r.err
}

// read fetches one row from the connection, and reports whether there was one.
func (r *rows) read(dest []sqldriver.Value) bool {
	if r.source == nil {
		return false
	}
	if r.source.Next() {
		r.targets = r.targets[:0]
		for i := range dest {
			r.targets = append(r.targets, (*any)(&dest[i]))
		}
		if r.err = r.source.Scan(r.targets...); r.err == nil {
			return true
		}
	}
	r.detach()
	return false
}

// spill frees the connection and keeps the remaining rows.
func (r *rows) spill() {
	for {
		row := make([]sqldriver.Value, len(r.columns))
		if !r.read(row) {
			return
		}
		r.spilled = append(r.spilled, row)
	}
}

// detach frees the connection. An error in the result spoils the transaction.
func (r *rows) detach() {
	if r.source == nil {
		return
	}
	if err := cmp.Or(r.source.Close(), r.source.Err(), r.err); err != nil {
		r.err = r.loan.tx.fail(r.ctx, err)
	}
	r.source, r.loan.tx.reading = nil, nil
	r.release()
}

func (r *rows) Columns() []string {
	names := make([]string, len(r.columns))
	for i, column := range r.columns {
		names[i] = column.Name()
	}
	return names
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return r.columns[i].DatabaseTypeName() }
func (r *rows) ColumnTypeScanType(i int) reflect.Type   { return r.columns[i].ScanType() }
func (r *rows) ColumnTypeLength(i int) (int64, bool)    { return r.columns[i].Length() }
func (r *rows) ColumnTypeNullable(i int) (bool, bool)   { return r.columns[i].Nullable() }

func (r *rows) ColumnTypePrecisionScale(i int) (int64, int64, bool) {
	return r.columns[i].DecimalSize()
}
