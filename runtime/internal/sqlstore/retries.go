package sqlstore

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// Retries implements driver.Store.
func (s *Store) Retries(ctx context.Context, fabric string, horizon time.Time) (map[string]int, error) {
	// Only retries and dead letters have headers, and those of retries are much alike.
	const query = "SELECT queue, headers, count(*) AS messages FROM mats_outbox" +
		" WHERE fabric = ? AND due_at <= ? AND length(headers) > 0 GROUP BY queue, headers"
	var groups []struct {
		Queue    string `db:"queue"`
		Headers  []byte `db:"headers"`
		Messages int    `db:"messages"`
	}
	if err := s.db.SelectContext(ctx, &groups, s.bind(query), s.replanned(fabric, horizon.UnixMilli())...); err != nil {
		return nil, s.failed("count the retries", err)
	}
	retries := map[string]int{}
	for _, g := range groups {
		headers, _ := decodeHeaders(g.Headers) // the sweeper reports those that are corrupt
		if headers[flow.HeaderAttempts] != "" && headers[flow.HeaderReason] == "" {
			retries[g.Queue] += g.Messages
		}
	}
	return retries, nil
}
