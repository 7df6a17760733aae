package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
)

const conflictPause = 20 * time.Millisecond

// MigrationsIn returns the directory "migrations" of a driver's embedded files.
func MigrationsIn(embedded fs.FS) fs.FS {
	dir, _ := fs.Sub(embedded, "migrations") // fails only for a malformed name
	return dir
}

// Migrate implements driver.Store.
func (s *Store) Migrate(ctx context.Context) error {
	// Replicas can conflict before any lock is to be had: SQLite does not wait
	// for another process that is setting up a new file.
	return retryConflicts(ctx, func() error { return s.failed("migrate", s.migrate(ctx)) })
}

// retryConflicts repeats one of the store's own transactions until it meets no conflict.
func retryConflicts(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !errors.Is(err, driver.ErrConflict) {
			return err
		}
		select {
		case <-time.After(conflictPause):
		case <-ctx.Done():
			return err
		}
	}
}

func (s *Store) migrate(ctx context.Context) error {
	if files, err := s.pending(ctx, s.db); err != nil || len(files) == 0 {
		return err
	}
	return s.transact(ctx, s.dialect.BeginMigration, func(conn *sqlx.Conn) error {
		files, err := s.pending(ctx, conn) // another replica may have been first
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := s.apply(ctx, conn, file); err != nil {
				return fmt.Errorf("%s has not been applied, and applying it failed "+
					"(if you run the migrations yourself, apply it and any later ones first): %w", file, err)
			}
		}
		return nil
	})
}

// apply sends a file's statements one by one, as not every driver takes several.
func (s *Store) apply(ctx context.Context, conn *sqlx.Conn, file string) error {
	script, err := fs.ReadFile(s.dialect.Migrations, file)
	if err != nil {
		return err
	}
	text := strings.ReplaceAll(string(script), "\r\n", "\n") // from a checkout on Windows
	for statement := range strings.SplitSeq(strings.TrimSpace(text), ";\n") {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// pending returns the migrations that the database has not had.
func (s *Store) pending(ctx context.Context, q sqlx.QueryerContext) ([]string, error) {
	files, err := fs.Glob(s.dialect.Migrations, "*.sql")
	if err != nil {
		return nil, err
	}
	var exists bool
	if err := sqlx.GetContext(ctx, q, &exists, s.dialect.HasSchema); err != nil || !exists {
		return files, err
	}
	const query = "SELECT coalesce(max(version), 0), coalesce(max(abs(version)), 0) FROM mats_schema"
	var required, applied int
	if err := q.QueryRowxContext(ctx, query).Scan(&required, &applied); err != nil {
		return nil, err
	}
	if required > len(files) {
		return nil, fmt.Errorf("the runtime's tables are at version %d, newer than the %d that this build knows: upgrade matsgen", required, len(files))
	}
	return files[min(applied, len(files)):], nil
}
