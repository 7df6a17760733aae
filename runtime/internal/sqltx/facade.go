package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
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
func (l *Loan) facade() *sqlx.DB {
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
	loan           *Loan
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
	r := new(rows)
	var err error
	r.result, err = Query(ctx, c.loan, Statement{SQL: query}, func(ctx context.Context, conn *sqlx.Conn, s Statement) (Source[[]sqldriver.Value], error) {
		source, err := conn.QueryContext(ctx, s.SQL, Arguments(args)...)
		if err != nil {
			return nil, err
		}
		if r.columns, err = source.ColumnTypes(); err != nil {
			return nil, errors.Join(err, source.Close())
		}
		return &rowSource{rows: source, targets: make([]any, len(r.columns))}, nil
	})
	return r, err
}

func (c facadeConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return c.loan.ExecContext(ctx, query, Arguments(args)...)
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

// Arguments restores what was passed to database/sql.
func Arguments(named []sqldriver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
		if arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

// rows is a result as the facade's driver returns it.
type rows struct {
	result  *Result[[]sqldriver.Value]
	columns []*sql.ColumnType
	row     []sqldriver.Value
}

func (r *rows) Next(dest []sqldriver.Value) error {
	if found, err := r.result.Next(&r.row); !found {
		return cmp.Or(err, io.EOF)
	}
	copy(dest, r.row)
	return nil
}

func (r *rows) Close() error { return r.result.Close() }

// rowSource is a result as the real driver returns it.
type rowSource struct {
	rows    *sql.Rows
	targets []any // scratch space for Read
	err     error
}

func (s *rowSource) Read(row *[]sqldriver.Value) bool {
	if !s.rows.Next() {
		return false
	}
	if *row == nil {
		*row = make([]sqldriver.Value, len(s.targets))
	}
	for i := range s.targets {
		s.targets[i] = (*any)(&(*row)[i])
	}
	s.err = s.rows.Scan(s.targets...)
	return s.err == nil
}

func (s *rowSource) Close() error { return cmp.Or(s.rows.Close(), s.rows.Err(), s.err) }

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
