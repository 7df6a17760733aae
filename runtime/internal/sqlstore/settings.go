package sqlstore

import (
	"context"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

// Settings implements driver.Settings.
func (s *Store) Settings(ctx context.Context, fabric, namePrefix string) (map[string]string, error) {
	const query = "SELECT name, value FROM mats_settings WHERE fabric = ? AND name >= ?"
	var name, value string
	settings := map[string]string{}
	err := s.read(ctx, query, []any{fabric, namePrefix}, []any{&name, &value}, func() {
		if strings.HasPrefix(name, namePrefix) {
			settings[name] = value
		}
	})
	return settings, s.pool.Failed("read the settings", err)
}

// SwapSetting implements driver.Settings.
func (s *Store) SwapSetting(ctx context.Context, fabric, name, from, to string) (swapped bool, err error) {
	if from == to { // MySQL would not count a row that stays the same
		settings, err := s.Settings(ctx, fabric, name)
		return err == nil && settings[name] == from, err
	}
	const match = " WHERE fabric = ? AND name = ? AND value = ?"
	statement, args := "UPDATE mats_settings SET value = ?"+match, []any{to, fabric, name, from}
	switch {
	case from == "":
		statement, args = "INSERT INTO mats_settings (fabric, name, value) VALUES (?, ?, ?)", []any{fabric, name, to}
	case to == "":
		statement, args = "DELETE FROM mats_settings"+match, []any{fabric, name, from}
	}
	err = retryConflicts(ctx, func() error {
		return s.pool.Failed("change a setting", s.write(ctx, func(ctx context.Context, conn *sqlx.Conn) error {
			rows, err := s.exec(ctx, conn, statement, args...)
			swapped = rows == 1
			return err
		}))
	})
	if err != nil && s.pool.Is(err, sqlpool.ErrUniqueKey) {
		return false, nil
	}
	return swapped && err == nil, err
}
