package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A listing is a table that operators page through. Each of its indexes has one column to
// search by, then the order, then the id, so a page reads no more of a range than it needs.
type listing struct {
	table, order string
	// keys are the columns that a key is looked for in.
	keys []string
	// body selects an entry's Body, and alive is the condition that the entry still waits.
	body, alive string
}

var (
	waitListing = listing{
		table: "mats_waits", order: "since", keys: []string{"flow_key", "await_key"},
		body: "CASE WHEN since = 0 THEN body END", alive: "TRUE",
	}
	timerListing = listing{
		table: "mats_timers", order: "due_at", keys: []string{"flow_key"},
		body: "NULL", alive: "(SELECT 1 FROM mats_outbox AS o WHERE o.id = t.id) = 1",
	}
)

// An indexRange is the rows that have one value in an index's first column.
type indexRange struct {
	column string
	value  any
	// partial repeats the condition of a partial index, which SQLite would not infer.
	partial string
}

// ListWaits implements driver.Waiting.
func (s *Store) ListWaits(ctx context.Context, query driver.WaitQuery) (driver.WaitPage, error) {
	page, err := s.page(ctx, waitListing, query)
	return page, s.pool.Failed("list the parked flows", err)
}

// ListTimers implements driver.Waiting.
func (s *Store) ListTimers(ctx context.Context, query driver.WaitQuery, now time.Time) (driver.WaitPage, error) {
	if query.After.Millis <= now.UnixMilli() {
		query.After = driver.Cursor{Millis: now.UnixMilli(), ID: uuid.Max}
	}
	page, err := s.page(ctx, timerListing, query)
	return page, s.pool.Failed("list the timers", err)
}

// page merges the start of each range that the query selects, and reads only the rows that come first.
func (s *Store) page(ctx context.Context, l listing, query driver.WaitQuery) (page driver.WaitPage, err error) {
	for _, text := range []string{query.Endpoint, query.Key, query.TraceID} {
		if text != storable(text) {
			return page, nil
		}
	}
	if query.Limit <= 0 || query.Limit > driver.MaxPage {
		query.Limit = driver.MaxPage
	}
	ranges, err := s.ranges(ctx, l, query)
	if err != nil {
		return page, err
	}
	var places []driver.Cursor
	for _, r := range ranges {
		var place driver.Cursor
		statement, args := s.selectPlaces(l, r, query)
		if err := s.read(ctx, statement, s.replanned(args...), []any{&place.Millis, &place.ID}, func() { places = append(places, place) }); err != nil {
			return page, err
		}
	}
	slices.SortFunc(places, func(a, b driver.Cursor) int {
		return cmp.Or(cmp.Compare(a.Millis, b.Millis), bytes.Compare(a.ID[:], b.ID[:]))
	})
	if places = slices.Compact(places); len(places) > query.Limit {
		places, page.Next = places[:query.Limit], places[query.Limit-1]
	}
	page.Entries, err = s.entries(ctx, l, places)
	return page, err
}

func (s *Store) ranges(ctx context.Context, l listing, query driver.WaitQuery) (ranges []indexRange, err error) {
	switch {
	case query.Key != "":
		for _, column := range l.keys {
			ranges = append(ranges, indexRange{column, query.Key, " AND " + column + " <> ''"})
		}
		return ranges, nil
	case query.TraceID != "":
		return []indexRange{{"trace_hash", traceHash(query.TraceID), " AND trace_hash <> 0"}}, nil
	}
	start := query.Prefix + query.Endpoint
	stages, err := s.stages(ctx, l, start)
	for _, stage := range stages {
		if query.Endpoint == "" || stage == start || strings.HasPrefix(stage, start+":") {
			ranges = append(ranges, indexRange{column: "stage", value: stage})
		}
	}
	return ranges, err
}

// stages returns the stages in a listing that have a prefix. It leaps from each to the next
// in the index, where DISTINCT would read every row.
func (s *Store) stages(ctx context.Context, l listing, prefix string) (stages []string, err error) {
	for stage, comparison := prefix, ">="; ; comparison = ">" {
		var found bool
		query := "SELECT stage FROM " + s.indexed(l, "stage") + " WHERE stage " + comparison + " ? ORDER BY stage LIMIT 1"
		if err := s.read(ctx, query, s.replanned(stage), []any{&stage}, func() { found = true }); err != nil {
			return nil, err
		}
		if !found || !strings.HasPrefix(stage, prefix) {
			return stages, nil
		}
		stages = append(stages, stage)
	}
}

// indexed names a listing's table in a query that must go by the index on a column.
func (s *Store) indexed(l listing, column string) string {
	if s.dialect.SQL.ForceIndex {
		return l.table + " FORCE INDEX (by_" + column + ")"
	}
	return l.table
}

// selectPlaces returns the query for a page of one range, and one row more to tell whether it is the last.
func (s *Store) selectPlaces(l listing, r indexRange, query driver.WaitQuery) (statement string, args []any) {
	after := cmp.Or(s.dialect.SQL.After, "(%[1]s, id) > (?, ?) AND %[1]s >= ?")
	where := r.column + " = ?" + r.partial + " AND " + fmt.Sprintf(after, l.order)
	args = []any{r.value, query.After.Millis, s.id(query.After.ID), query.After.Millis}
	if query.TraceID != "" {
		where, args = where+" AND trace_id = ?", append(args, query.TraceID)
	}
	if start := query.Prefix + query.Endpoint; r.column != "stage" && query.Endpoint != "" {
		where, args = where+" AND (stage = ? OR stage >= ? AND stage < ?)", append(args, start, start+":", start+";")
	} else if r.column != "stage" {
		where, args = where+" AND stage >= ? AND stage < ?", append(args, start, start+string(utf8.MaxRune))
	}
	return fmt.Sprintf("SELECT %[1]s, id FROM %s WHERE %s ORDER BY %[1]s, id LIMIT %[4]d", l.order, s.indexed(l, r.column), where, query.Limit+1), args
}

func (s *Store) entries(ctx context.Context, l listing, places []driver.Cursor) ([]driver.WaitEntry, error) {
	if len(places) == 0 {
		return nil, nil
	}
	ids := make([]uuid.UUID, len(places))
	for i, place := range places {
		ids[i] = place.ID
	}
	var entry driver.WaitEntry
	found := map[uuid.UUID]driver.WaitEntry{}
	condition, args := s.anyID(ids)
	query := "SELECT id, " + l.body + ", " + infoColumns + " FROM " + l.table + " AS t WHERE " + condition + " AND " + l.alive
	targets := append([]any{&entry.ID, &entry.Body}, infoTargets(&entry.WaitInfo)...)
	err := s.read(ctx, query, s.replanned(args...), targets, func() { found[entry.ID] = entry })
	var entries []driver.WaitEntry
	for _, id := range ids {
		if entry, ok := found[id]; ok {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// CountWaits implements driver.Waiting.
func (s *Store) CountWaits(ctx context.Context, prefix string, limit int) ([]driver.WaitCount, error) {
	ofStage := "SELECT since FROM " + s.indexed(waitListing, "stage") + " WHERE stage = ?"
	query := fmt.Sprintf("SELECT count(*), (%[1]s AND since > 0 ORDER BY since LIMIT 1) FROM (%[1]s ORDER BY since LIMIT %d) AS counted", ofStage, limit)
	stages, err := s.stages(ctx, waitListing, prefix)
	counts := make([]driver.WaitCount, len(stages))
	for i := 0; i < len(stages) && err == nil; i++ {
		counts[i].Stage = stages[i]
		err = s.read(ctx, query, s.replanned(stages[i], stages[i]), []any{&counts[i].Count, (*instant)(&counts[i].Oldest)}, nil)
	}
	if err != nil {
		return nil, s.pool.Failed("count the parked flows", err)
	}
	return counts, nil
}

// storable returns a text without what some databases refuse.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\x00", "")
}
