package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/matsgen/matsgen/runtime/internal/sqltx"
)

// pgx's own rows read from the connection, which the runtime takes back when the stage ends.
// These read from a guarded result. They embed pgx's interfaces, as nil, because pgx adds
// methods to those in minor releases.

var (
	errNoMoreResults = errors.New("no more results in batch")
	errNoRow         = errors.New("there is no current row: call Next first")
)

// A cursor reads the results of a query or of a batch.
type cursor struct {
	stream *sqltx.Result[item]
	types  *pgtype.Map
	// err is the first error. If the statements were not sent, stream is nil.
	err error
}

func (r *cursor) read(it *item) (found bool) {
	if r.err == nil {
		if found, r.err = r.stream.Next(it); !found {
			r.err = cmp.Or(r.err, errNoMoreResults)
		}
	}
	return found
}

// next returns the rows of the next statement.
func (r *cursor) next() *rows {
	next := &rows{results: r}
	if r.read(&next.item) {
		next.fields = next.item.fields
	} else {
		next.err, next.closed = r.err, true
	}
	return next
}

func (r *cursor) close() error {
	if r.stream != nil {
		r.err = cmp.Or(r.err, r.stream.Close())
	}
	return r.err
}

type rows struct {
	pgx.Rows
	results *cursor
	// alone says that no other statement shares the results.
	alone  bool
	fields []pgconn.FieldDescription
	item   item
	plans  []scanPlan
	closed bool
	err    error
}

// A scanPlan is pgx's for one column, and the type that it was last scanned into.
type scanPlan struct {
	pgtype.ScanPlan
	target reflect.Type
}

func (r *rows) Err() error                                   { return r.err }
func (r *rows) CommandTag() pgconn.CommandTag                { return r.item.tag }
func (r *rows) FieldDescriptions() []pgconn.FieldDescription { return r.fields }
func (r *rows) RawValues() [][]byte                          { return r.item.values }
func (r *rows) TypeMap() *pgtype.Map                         { return r.results.types }
func (r *rows) Conn() *pgx.Conn                              { return nil }

func (r *rows) Next() bool {
	if r.closed {
		return false
	}
	if r.results.read(&r.item) && r.item.isRow {
		return true
	}
	r.closed, r.item = true, item{tag: r.item.tag}
	if r.alone {
		_ = r.results.close()
	}
	r.err = cmp.Or(r.err, r.results.err)
	return false
}

// Close reads on to the statement's tag, or its error.
func (r *rows) Close() {
	for r.Next() {
	}
}

func (r *rows) Scan(dest ...any) (err error) {
	var whole pgx.RowScanner
	if len(dest) == 1 {
		whole, _ = dest[0].(pgx.RowScanner)
	}
	switch {
	case !r.item.isRow:
		err = errNoRow
	case whole != nil:
		err = whole.ScanRow(r)
	case len(dest) != len(r.fields):
		err = fmt.Errorf("the row has %d columns, and Scan was given %d destinations", len(r.fields), len(dest))
	default:
		err = r.results.stream.Decode(func() error { return r.decode(dest) })
	}
	if err != nil {
		r.err = cmp.Or(r.err, err)
		r.Close()
	}
	return err
}

// decode is pgx.ScanRow, except that it does not plan anew for each row.
func (r *rows) decode(dest []any) error {
	if r.plans == nil {
		r.plans = make([]scanPlan, len(dest))
	}
	for i, target := range dest {
		if target == nil {
			continue
		}
		field, plan := &r.fields[i], &r.plans[i]
		if t := reflect.TypeOf(target); plan.target != t {
			*plan = scanPlan{r.results.types.PlanScan(field.DataTypeOID, field.Format, target), t}
		}
		if err := plan.Scan(r.item.values[i], target); err != nil {
			return pgx.ScanArgError{ColumnIndex: i, FieldName: field.Name, Err: err}
		}
	}
	return nil
}

func (r *rows) Values() ([]any, error) {
	values, dest := make([]any, len(r.fields)), make([]any, len(r.fields))
	for i := range values {
		dest[i] = &values[i]
	}
	return values, r.Scan(dest...)
}

// firstRow is what QueryRow returns.
type firstRow struct{ rows pgx.Rows }

func (r firstRow) Scan(dest ...any) error {
	_, err := pgx.CollectOneRow(r.rows, func(row pgx.CollectableRow) (struct{}, error) { return struct{}{}, row.Scan(dest...) })
	return err
}

type batchResults struct {
	pgx.BatchResults
	results *cursor
	// current is the rows of the statement before those that are unread.
	current *rows
	unread  []*pgx.QueuedQuery
}

func (b *batchResults) Query() (pgx.Rows, error) {
	if b.current != nil {
		b.current.Close()
		b.results.err = cmp.Or(b.results.err, b.current.err)
	}
	b.current, b.unread = b.results.next(), b.unread[min(1, len(b.unread)):]
	return b.current, b.current.err
}

func (b *batchResults) QueryRow() pgx.Row {
	rows, _ := b.Query()
	return firstRow{rows}
}

func (b *batchResults) Exec() (pgconn.CommandTag, error) {
	rows, _ := b.Query()
	rows.Close()
	return rows.CommandTag(), rows.Err()
}

func (b *batchResults) Tx() pgx.Tx { return nil }

// Close gives each unread statement's result to its function, if it has one.
func (b *batchResults) Close() error {
	for b.results.err == nil && len(b.unread) > 0 {
		var err error
		if read := b.unread[0].Fn; read != nil {
			err = read(b)
		} else {
			_, err = b.Exec()
		}
		b.results.err = cmp.Or(b.results.err, err)
	}
	return b.results.close()
}
