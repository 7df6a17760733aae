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
	return retryConflicts(ctx, func() error { return s.pool.Failed("migrate", s.migrate(ctx)) })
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
	if err := s.locate(ctx); err != nil {
		return err
	}
	all, err := fs.Glob(s.dialect.Schema.Migrations, "*.sql")
	if err != nil {
		return err
	}
	// Tables that are current are only read, and without a lock. Why the read may fail
	// is left to the transaction to find out.
	var files []string
	err = s.pool.Read(ctx, func(ctx context.Context, conn *sqlx.Conn) (err error) {
		files, err = s.pending(ctx, conn, all)
		return err
	})
	if err == nil && len(files) == 0 || errors.Is(s.pool.Failed("read the version", err), driver.ErrUnavailable) {
		return err
	}
	upgrade := func(ctx context.Context, conn *sqlx.Conn) error { return s.upgrade(ctx, conn, all) }
	return s.pool.Write(ctx, s.dialect.Schema.Begin, upgrade, "COMMIT")
}

// locate fixes the store's site, unless that has been done.
func (s *Store) locate(ctx context.Context) error {
	unknown := s.site.Load()
	if unknown.Schema != "" {
		return nil
	}
	return s.pool.Read(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
		site, err := s.dialect.Schema.Locate(ctx, conn)
		if err == nil {
			s.pool.Route.Store(&site.Route)
			s.site.CompareAndSwap(unknown, &site)
		}
		return err
	})
}

// upgrade applies the files that the database has not had. Another replica may
// have been first.
func (s *Store) upgrade(ctx context.Context, conn *sqlx.Conn, files []string) (err error) {
	if use := s.dialect.Schema.Use; use != "" {
		if _, err := conn.ExecContext(ctx, fmt.Sprintf(use, s.site.Load().schemas())); err != nil {
			return err
		}
	}
	var exists bool
	if err = conn.GetContext(ctx, &exists, s.dialect.Schema.Exists); exists {
		files, err = s.pending(ctx, conn, files)
	}
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := s.apply(ctx, conn, file); err != nil {
			return fmt.Errorf("%s has not been applied, and applying it failed "+
				"(if you run the migrations yourself, apply it and any later ones first): %w", file, err)
		}
	}
	if !exists && s.dialect.Schema.Created != "" {
		_, err = conn.ExecContext(ctx, s.dialect.Schema.Created)
	}
	return err
}

// apply sends a file's statements one by one, as not every driver takes several.
func (s *Store) apply(ctx context.Context, conn *sqlx.Conn, file string) error {
	script, err := fs.ReadFile(s.dialect.Schema.Migrations, file)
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

// pending returns those of the files that mats_schema has no record of.
func (s *Store) pending(ctx context.Context, conn *sqlx.Conn, files []string) ([]string, error) {
	const query = "SELECT coalesce(max(version), 0), coalesce(max(abs(version)), 0) FROM mats_schema"
	var required, applied int
	if err := s.query(ctx, conn, query, nil, []any{&required, &applied}, nil); err != nil {
		return nil, err
	}
	if required > len(files) {
		return nil, fmt.Errorf("the runtime's tables are at version %d, newer than the %d that this build knows: upgrade matsgen", required, len(files))
	}
	return files[min(applied, len(files)):], nil
}
