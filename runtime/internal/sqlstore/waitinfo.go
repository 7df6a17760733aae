package sqlstore

import (
	"context"
	"hash/fnv"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

const infoColumns = "stage, activity, flow_key, await_key, coalesce(trace_id, ''), since, due_at"

func infoTargets(info *driver.WaitInfo) []any {
	return []any{&info.Stage, &info.Activity, &info.Key, &info.AwaitKey, &info.TraceID, (*instant)(&info.Since), (*instant)(&info.Due)}
}

// traceHash stands for a trace id in an index, which the id may be too long for. It is 0 for none.
func traceHash(traceID string) int64 {
	if traceID == "" {
		return 0
	}
	hash := fnv.New64a()
	hash.Write([]byte(traceID))
	return int64(hash.Sum64()>>1 | 1)
}

// ReadWait implements driver.Waits.
func (s *Store) ReadWait(ctx context.Context, tx driver.Querier, id uuid.UUID) (*driver.WaitInfo, error) {
	var info driver.WaitInfo
	found, err := s.queryRow(ctx, tx, "SELECT "+infoColumns+" FROM mats_waits WHERE id = ?", s.replanned(s.id(id)), infoTargets(&info)...)
	if err != nil || !found {
		return nil, s.pool.Failed("read a wait", err)
	}
	return &info, nil
}

// MarkWait implements driver.Waits.
func (s *Store) MarkWait(ctx context.Context, tx driver.Querier, id uuid.UUID, info driver.WaitInfo) error {
	_, err := s.execRow(ctx, tx, "UPDATE mats_waits SET activity = ?, since = ?, due_at = ? WHERE id = ?",
		s.replanned(info.Activity, millis(info.Since), millis(info.Due), s.id(id)))
	return s.pool.Failed("mark a wait", err)
}
