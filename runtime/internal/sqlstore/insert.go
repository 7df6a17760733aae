package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"
)

// insertRows keeps a statement well within every database's limit on parameters.
const insertRows = 64

// insert adds rows with as few statements as it can. head ends before VALUES.
func insert[T any](ctx context.Context, s *Store, to sqlx.ExecerContext, head string, rows []T, values func(T) []any) error {
	for chunk := range slices.Chunk(rows, insertRows) {
		var args []any
		for _, row := range chunk {
			args = append(args, values(row)...)
		}
		tuples := list(Parameters(len(args)/len(chunk)), len(chunk))
		if _, err := to.ExecContext(ctx, s.bind(head+"VALUES "+tuples), args...); err != nil {
			return err
		}
	}
	return nil
}

// Parameters returns "(?, ?, ?)" for 3.
func Parameters(n int) string { return "(" + list("?", n) + ")" }

func list(item string, n int) string { return item + strings.Repeat(", "+item, n-1) }
