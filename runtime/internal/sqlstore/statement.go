package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
	"github.com/matsgen/matsgen/runtime/internal/sqltx"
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
	sqlx.QueryerContext
	sqlx.PreparerContext
}

// bind turns a statement of the store's into one for the database, just before it runs on
// the given connection or transaction. It tells a loan that it is not the application's.
func (s *Store) bind(ctx context.Context, on Execer, query string, args []any) (context.Context, string) {
	query = s.site.Load().Qualify(sqlx.Rebind(s.dialect.Arguments.Bind, query))
	if _, own := on.(*sqlx.Conn); !own { // it may be a loan
		ctx = sqltx.AsRuntime(ctx, query, args)
	}
	return ctx, query
}

func (s *Store) id(id uuid.UUID) any { return s.dialect.Arguments.ID(id) }

// replanned returns the arguments for a statement on a table whose size swings.
func (s *Store) replanned(args ...any) []any {
	return append(slices.Clip(s.dialect.Arguments.Replan), args...)
}

// exec runs a statement, and returns how many rows it changed.
func (s *Store) exec(ctx context.Context, on Execer, statement string, args ...any) (int64, error) {
	ctx, statement = s.bind(ctx, on, statement, args)
	result, err := on.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// query scans each row of a result into dest, and then calls each, if that is not nil.
// It goes by position, since the application's pool may map names in its own way.
func (s *Store) query(ctx context.Context, on Execer, query string, args, dest []any, each func()) error {
	ctx, query = s.bind(ctx, on, query, args)
	rows, err := on.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if each != nil {
			each()
		}
	}
	return rows.Err()
}

// read is query on a connection of its own.
func (s *Store) read(ctx context.Context, query string, args, dest []any, each func()) error {
	return s.pool.Read(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
		return s.query(ctx, conn, query, args, dest, each)
	})
}

// write commits work durably.
func (s *Store) write(ctx context.Context, work sqlpool.Work) error {
	return s.pool.Write(ctx, s.dialect.Tx.BeginOwn, work, "COMMIT")
}

// chore commits housekeeping. With a single writer it first asks the query, if there
// is one, whether there is any to do, so that an idle chore does not wait for a stage.
func (s *Store) chore(ctx context.Context, needed string, args []any, work sqlpool.Work) error {
	if needed != "" && s.dialect.Pool.SingleWriter {
		var yes bool
		if err := s.read(ctx, needed, args, []any{&yes}, nil); err != nil || !yes {
			return err
		}
	}
	return s.pool.Write(ctx, s.dialect.SQL.BeginChore, work, "COMMIT")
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
	if _, callers := to.(driver.CallersTx); callers {
		args = slices.Concat(s.site.Load().Unprepared, args)
	}
	ctx, statement = s.bind(ctx, to, statement, args)
	if insert := s.dialect.Arguments.Insert; insert != nil {
		return insert(ctx, to, statement, args)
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
