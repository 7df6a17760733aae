package driver

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"
)

// Querier runs statements. It has the context methods of *sqlx.Tx, and so
// satisfies sqlx.ExtContext and the DBTX interface that sqlc generates.
type Querier interface {
	sqlx.ExtContext
	GetContext(ctx context.Context, dest any, query string, args ...any) error
	SelectContext(ctx context.Context, dest any, query string, args ...any) error
	NamedExecContext(ctx context.Context, query string, arg any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}
