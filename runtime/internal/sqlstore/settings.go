package sqlstore

import (
	"context"
	"strings"

	"github.com/jmoiron/sqlx"
)

// Settings implements driver.Settings.
func (s *Store) Settings(ctx context.Context, fabric, namePrefix string) (map[string]string, error) {
	const query = "SELECT name, value FROM mats_settings WHERE fabric = ? AND name >= ?"
	var rows []struct {
		Name  string `db:"name"`
		Value string `db:"value"`
	}
	if err := s.db.SelectContext(ctx, &rows, s.bind(query), fabric, namePrefix); err != nil {
		return nil, s.failed("read the settings", err)
	}
	settings := map[string]string{}
	for _, row := range rows {
		if strings.HasPrefix(row.Name, namePrefix) {
			settings[row.Name] = row.Value
		}
	}
	return settings, nil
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
		return s.failed("change a setting", s.transact(ctx, s.dialect.BeginOwn, func(conn *sqlx.Conn) error {
			result, err := conn.ExecContext(ctx, s.bind(statement), args...)
			if err != nil {
				return err
			}
			rows, err := result.RowsAffected()
			swapped = rows == 1
			return err
		}))
	})
	if err != nil && s.dialect.IsDuplicate(err) {
		return false, nil
	}
	return swapped && err == nil, err
}
