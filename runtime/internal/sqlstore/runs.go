package sqlstore

import (
	"context"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Runs implements driver.Store.
func (s *Store) Runs(ctx context.Context, key driver.InboxKey) (runs int, err error) {
	err = s.getByKey(ctx, s.db, &runs, "SELECT coalesce(max(runs), 0) FROM mats_runs WHERE message_id = ? AND stage = ?", key)
	return runs, s.failed("read a count of runs", err)
}
