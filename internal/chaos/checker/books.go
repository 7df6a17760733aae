package checker

import (
	"context"

	"github.com/jmoiron/sqlx"
)

// Books is what the business tables hold, over all services.
type Books struct {
	Entries []Entry
	Events  []Event
	// Total is the sum of all balances. Each starts at zero.
	Total int64
	// Misstated counts the accounts whose balance is not the sum of their entries.
	Misstated int
}

// Add reads one service's tables, which must be at rest.
func (b *Books) Add(ctx context.Context, db *sqlx.DB) error {
	var entries []Entry
	if err := db.SelectContext(ctx, &entries, `SELECT flow, stage, outcome, took, gave, cents FROM entries`); err != nil {
		return err
	}
	events, err := readEvents(ctx, db)
	if err != nil {
		return err
	}
	var total int64
	var misstated int
	err = db.QueryRowContext(ctx, `
		SELECT sum(balance), count(*) FILTER (WHERE balance IS DISTINCT FROM coalesce(moved, 0))
		FROM accounts FULL JOIN (SELECT account AS id, sum(cents) AS moved FROM entries GROUP BY account) m USING (id)`,
	).Scan(&total, &misstated)
	b.Entries = append(b.Entries, entries...)
	b.Events = append(b.Events, events...)
	b.Total += total
	b.Misstated += misstated
	return err
}
