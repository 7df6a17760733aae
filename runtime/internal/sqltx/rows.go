package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"io"
	"reflect"
)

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
