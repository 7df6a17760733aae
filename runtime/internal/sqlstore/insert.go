package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// insertRows keeps a statement well within every database's limit on parameters.
	insertRows = 64
	// insertBytes does the same for its size, except that it always has room for one row.
	insertBytes = 1 << 20
)

// An Execer is a connection or a transaction.
type Execer interface {
	sqlx.ExecerContext
	sqlx.PreparerContext
}

// insert adds rows with as few statements as it can. head ends before VALUES, and
// tail follows them.
func insert[T any](ctx context.Context, s *Store, to Execer, head, tail string, rows []T, values func(T) []any) error {
	for len(rows) > 0 {
		var args []any
		n, size := 0, 0
		for ; n < min(len(rows), insertRows); n++ {
			row := values(rows[n])
			if size += Size(row); size > insertBytes && n > 0 {
				break
			}
			args = append(args, row...)
		}
		if err := s.execInsert(ctx, to, head+"VALUES "+list(parameters(len(args)/n), n)+tail, args); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

func (s *Store) execInsert(ctx context.Context, to Execer, statement string, args []any) error {
	statement = s.bind(statement)
	switch to.(type) {
	case driver.Loan:
		ctx = asOwn(ctx, statement, args)
	case *sqlx.Tx:
		args = slices.Concat(s.site.Load().Unprepared, args)
	}
	if s.dialect.Insert != nil {
		return s.dialect.Insert(ctx, to, statement, args)
	}
	_, err := to.ExecContext(ctx, statement, args...)
	return err
}

// Size returns the number of bytes in the strings and byte slices among args.
func Size(args []any) (size int) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			size += len(arg)
		case []byte:
			size += len(arg)
		}
	}
	return size
}

// parameters returns "(?, ?, ?)" for 3.
func parameters(n int) string { return "(" + list("?", n) + ")" }

func list(item string, n int) string { return item + strings.Repeat(", "+item, n-1) }
